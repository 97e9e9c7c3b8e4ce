"""Endurance: faults, vanishing clients and edits leave nothing behind, and a flood is refused.

Exits with 1 if anything is left behind. The providers are `llmroute mock`.
"""

import argparse
import asyncio
import os
import random
import re
import sys
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from itertools import product
from pathlib import Path
from typing import NamedTuple

import rig
import wire
from rig import MIB, Connection, Json, Llmroute

FAULTS = [
    *("500", "503", "529", "429", "quota", "bad-key", "unknown-model", "too-large", "bad-request"),
    *("hang", "error-in-200", "garbage"),
    *(f"{when}-{what}" for when in ("stream", "late") for what in ("stall", "error", "cut")),
]
ROUTES = ["relay", "buffer", "hedge", "narrow", "fleeting"]
# Idle connections to providers are kept for 50 s, and swept as often.
SETTLE_SECONDS = 150
MEMORY_GROWTH = 1.25


class Holdings(NamedTuple):
    mib: float
    sockets: int
    tasks: int
    in_flight: int
    waiting: int
    jobs: int

    def is_back_to(self, start: "Holdings") -> bool:
        """In every count. Memory is judged apart, since an allocator keeps some."""
        return all(now <= before for now, before in zip(self[1:], start[1:], strict=True))


async def holdings(gateway: Llmroute) -> Holdings:
    sockets = 0
    for descriptor in Path(f"/proc/{gateway.pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            sockets += os.readlink(descriptor).startswith("socket:")
    totals = await gateway.totals("tasks", "provider_in_flight", "provider_waiting", "queue_depth")
    return Holdings(round(gateway.mib(), 1), sockets, *map(int, totals))


@asynccontextmanager
async def mock() -> AsyncIterator[int]:
    with rig.scratch() as directory:
        log = directory / "log"
        pace = ["--latency", "20ms", "--token-delay", "20ms"]
        async with rig.child(rig.BINARY, "mock", "--addr", f"{rig.HOST}:0", *pace, log=log):
            await rig.until(lambda: log.read_text().endswith("\n"))
            yield int(re.findall(rf"{rig.HOST}:(\d+)", log.read_text())[0])


def routes(ports: list[int], edition: int) -> list[Json]:
    """Each edition reorders the providers and renames their models. Odd ones lack a route."""
    kinds = ["OpenAI", "Anthropic", "OpenAI"]
    chain = [
        rig.provider(f"p{index}", port, type=kinds[index], model=f"model-{edition // 2}")
        for index, port in enumerate(ports)
    ]
    random.Random(edition).shuffle(chain)
    narrow = [it | {"limits": {"maxConcurrent": 1, "maxWaiting": 4}} for it in chain]
    timeouts = {"deadline": "8s", "streamIdle": "3s"}
    brisk: Json = {
        "probe": {"interval": "5s", "timeout": "2s"},
        "breaker": {"openDuration": "2s"},
        "retry": {"initialBackoff": "100ms", "maxBackoff": "1s"},
        "timeouts": timeouts,
    }
    return [
        rig.route("relay", *chain, **brisk),
        rig.route("buffer", *chain, **brisk, streaming="Buffer"),
        rig.route("hedge", *chain, **brisk | {"timeouts": timeouts | {"hedgeAfter": "50ms"}}),
        rig.route("narrow", *narrow, **brisk),
        rig.route("fleeting", *chain, **brisk),
    ][: len(ROUTES) - edition % 2]


async def visit(port: int, dice: random.Random) -> str:
    """One client. A fifth of them vanish, while sending or while waiting for the answer."""
    endpoint = dice.choice([wire.CHAT, wire.MESSAGES, wire.RESPONSES])
    size = dice.choices([200, 20_000, 220_000], [80, 15, 5])[0]
    body = wire.prompt(endpoint, size, stream=dice.random() < 0.5)
    if dice.random() < 0.02:
        endpoint, body = "jobs", {"endpoint": endpoint, "body": body}
    message, fate = rig.post(dice.choice(ROUTES), endpoint, body), dice.random()
    try:
        async with asyncio.timeout(60):
            with await Connection.open(port) as client:
                client.writer.write(message[:-50] if fate < 0.05 else message)
                if fate < 0.2:
                    await asyncio.sleep(dice.random() / 10)
                    return "vanished"
                status = await client.head()
                return "interrupted" if b"stream_interrupted" in await client.body() else status
    except (OSError, asyncio.IncompleteReadError):
        return "unanswered"


async def set_fault(port: int, fault: str) -> None:
    await rig.fetch(port, rig.request("POST", f"/mock/fault/{fault}"))


async def soak(minutes: float, rate: float, seed: int) -> dict[str, bool]:
    dice, outcomes = random.Random(seed), Counter[str]()
    async with AsyncExitStack() as stack:
        ports = [await stack.enter_async_context(mock()) for _ in range(3)]
        gateway = await stack.enter_async_context(rig.standalone(routes(ports, 0)))
        file = gateway.directory / "routes.json"

        async def count_visit() -> None:
            outcome = await visit(gateway.port, random.Random(dice.random()))
            outcomes[outcome] += 1

        async def traffic(end: float) -> None:
            async with asyncio.TaskGroup() as visits:
                while time.monotonic() < end:
                    visits.create_task(count_visit())
                    await asyncio.sleep(dice.expovariate(rate))

        async def mischief(end: float) -> None:
            while time.monotonic() < end:
                fault = dice.choice(FAULTS) if dice.random() < 0.4 else "none"
                await set_fault(dice.choice(ports), fault)
                if dice.random() < 0.25:
                    rig.write_routes(file, routes(ports, dice.randrange(1_000_000)))
                await asyncio.sleep(2)

        rig.table(f"Soak, {rate:g} requests a second", "when", *Holdings._fields)
        await asyncio.sleep(7)
        start = await holdings(gateway)
        rig.row("idle, before", *start)
        tenths = []
        for tenth in range(1, 11):
            end = time.monotonic() + minutes * 6
            await asyncio.gather(traffic(end), mischief(end))
            tenths.append(await holdings(gateway))
            rig.row(f"minute {minutes * tenth / 10:g}", *tenths[-1])

        rig.write_routes(file, routes(ports, 0))
        for port in ports:
            await set_fault(port, "none")
        for _ in range(SETTLE_SECONDS):
            await asyncio.sleep(1)
            last = await holdings(gateway)
            if last.is_back_to(start):
                break
        rig.row("idle, after", *last)
        print("\nOutcomes:", dict(outcomes.most_common()))
        return {
            # The first tenth pages in the code and opens the job store.
            "memory is as after the first tenth": last.mib <= tenths[0].mib * MEMORY_GROWTH,
            "sockets, tasks, slots and jobs are as before": last.is_back_to(start),
            "every client that stayed was answered": not outcomes["unanswered"],
            "nothing panicked": "panicked" not in (gateway.directory / "log").read_text(),
        }


async def flood(cap_mib: int = 256, clients: int = 16, rounds: int = 4) -> dict[str, bool]:
    """Bodies of nearly 64 MiB: one text, or as many turns as may be translated."""
    size, turns = 64 * MIB - 1024, 333_001
    turn = {"role": "user", "content": "a" * (size // turns - 40)}
    shapes = {
        "one text": [turn | {"content": "a" * size}],
        "short turns": [turn, turn | {"role": "assistant"}] * (turns // 2) + [turn],
    }
    adapt = {"systemPrompt": "Be brief.", "maxOutputTokens": 100}
    providers: dict[str, Json] = {
        "passed through": {},
        "translated": {"type": "Anthropic"},
        "adapted and translated": {"type": "Anthropic", "adapt": adapt},
    }
    replies = {f"/v1/{it}": wire.reply(it) for it in (wire.CHAT, wire.MESSAGES)}
    columns = ["bodies", "are", "outcomes", "small requests served", "peak MiB"]
    rig.table(f"{clients} clients flood --max-buffered-mib {cap_mib}", *columns)

    async def withstands(shape: str, kind: str, port: int) -> bool:
        manifests = [rig.route("flood", rig.provider("p", port, **providers[kind]))]
        body = wire.prompt(wire.CHAT, 100) | {"messages": shapes[shape]}
        large = memoryview(rig.post("flood", wire.CHAT, body))
        small = rig.post("flood", wire.CHAT, wire.prompt(wire.CHAT, 100))
        outcomes, served = Counter[str](), 0

        async def upload(client: Connection) -> None:
            with suppress(OSError):
                for offset in range(0, len(large), MIB):
                    client.writer.write(large[offset : offset + MIB])
                    await client.writer.drain()

        async def send() -> None:
            nonlocal served
            for _ in range(rounds):
                with await Connection.open(gateway.port) as client:
                    uploading = asyncio.create_task(upload(client))
                    try:
                        outcome = await client.head()
                    except (OSError, asyncio.IncompleteReadError):
                        outcome = "reset"
                    outcomes[outcome] += 1
                    uploading.cancel()
                await rig.fetch(gateway.port, small)
                served += 1

        async with rig.standalone(manifests, "--max-buffered-mib", str(cap_mib)) as gateway:
            async with asyncio.timeout(300):
                await rig.together(clients, send)
            peak = gateway.mib("VmHWM")
        rig.row(shape, kind, dict(outcomes), served, f"{peak:.0f}")
        return outcomes["200"] > 0 and outcomes["503"] > 0 and peak <= 3 * cap_mib

    async with rig.serve(lambda path, _: replies[path]) as port:
        held = [await withstands(shape, kind, port) for shape, kind in product(shapes, providers)]
    return {"a flood is served in part and refused in part, within three times the cap": all(held)}


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20, help="0 runs only the flood")
    parser.add_argument("--rate", type=float, default=50, help="requests a second")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    verdicts = await flood()
    if args.minutes:
        verdicts |= await soak(args.minutes, args.rate, args.seed)
    print()
    for claim, holds in verdicts.items():
        print("ok    " if holds else "FAILED", claim)
    sys.exit(not all(verdicts.values()))


if __name__ == "__main__":
    rig.run(main())
