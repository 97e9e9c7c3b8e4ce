"""The gateway's CPU time for a request, as ratios between cases that take turns in one run."""

import argparse
import asyncio
import statistics
import time
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import http2
import rig
import wire
from rig import Connection, Json, Llmroute
from wire import CHAT, MESSAGES, RESPONSES

# A prompt's bytes, the answer's stream events, and the limit on translation's ratio.
SHAPES = {
    "small": (200, 0, 5),
    "220 KB": (220_000, 0, 5),
    "2 MB": (2_000_000, 0, 5),
    "100 events": (200, 100, 10),
    "1,000 events": (200, 1000, 10),
}
# For each client, the provider that needs no translation comes first.
PROVIDERS = {
    CHAT: ["OpenAI", "Anthropic", "GigaChat"],
    MESSAGES: ["Anthropic", "OpenAI"],
    RESPONSES: ["OpenAI", "Anthropic"],
}
STREAM_LENGTHS = sorted({tokens for _, tokens, _ in SHAPES.values()})
REPLIES = {f"/{n}/v1/{it}": wire.reply(it, n) for it in PROVIDERS for n in STREAM_LENGTHS}
REPLIES["/oauth"] = wire.whole({"access_token": "t", "expires_at": int(time.time() + 86400) * 1000})
ROUNDS = 5
BACKLOG_PATIENCE = 600


class Case(NamedTuple):
    gateway: Llmroute
    message: bytes
    clients: int = 16
    is_admin: bool = False


class Cost(NamedTuple):
    cpu: float
    per_second: float

    def __str__(self) -> str:
        return f"{self.cpu * 1e6:,.0f} µs"


@dataclass
class Meter:
    seconds: float

    async def once(self, case: Case) -> Cost:
        port = case.gateway.admin_port if case.is_admin else case.gateway.port
        clients = [await Connection.open(port) for _ in range(case.clients)]
        await asyncio.gather(*(client.call(case.message) for client in clients))
        calls, began, cpu = 0, time.monotonic(), case.gateway.cpu_seconds()

        async def repeat(client: Connection) -> None:
            nonlocal calls
            with client:
                while True:
                    await client.call(case.message)
                    calls += 1
                    if time.monotonic() > began + self.seconds:
                        return

        await asyncio.gather(*map(repeat, clients))
        return Cost((case.gateway.cpu_seconds() - cpu) / calls, calls / (time.monotonic() - began))

    async def compare(self, *cases: Case) -> list[Cost]:
        """The median of each case. They take turns, so that other load falls on all alike."""
        async with asyncio.timeout(600):
            rounds = [[await self.once(case) for case in cases] for _ in range(ROUNDS)]
        return [
            Cost(*map(statistics.median, zip(*costs, strict=True)))
            for costs in zip(*rounds, strict=True)
        ]


def routes(port: int) -> list[Json]:
    """A route for each kind of provider and length of answer."""
    key = {"name": "keys", "key": "key"}
    oauth = {"gigachat": {"authUrl": f"http://{rig.HOST}:{port}/oauth"}}
    common: Json = {"apiKeySecretRef": key, "limits": {"maxConcurrent": 1000}}
    return [
        rig.route(f"{kind.lower()}-{n}", rig.provider("p", port, f"/{n}", type=kind, **fields))
        for kind, fields in {
            "OpenAI": common,
            "Anthropic": common,
            "GigaChat": common | oauth,
        }.items()
        for n in STREAM_LENGTHS
    ]


def ask(shape: str, kind: str = "OpenAI", endpoint: str = CHAT) -> bytes:
    size, tokens, _ = SHAPES[shape]
    return rig.post(f"{kind.lower()}-{tokens}", endpoint, wire.prompt(endpoint, size, tokens > 0))


async def translation(meter: Meter, port: int) -> None:
    rig.table(
        "CPU for a request, and times that of passing it through", "client", "provider", *SHAPES
    )
    async with rig.standalone(routes(port), cores=1) as gateway:
        for endpoint, kinds in PROVIDERS.items():
            cells: list[list[str]] = []
            for shape, (*_, limit) in SHAPES.items():
                cases = [Case(gateway, ask(shape, kind, endpoint)) for kind in kinds]
                plain, *others = await meter.compare(*cases)
                ratios = [f"{it} ({rig.against(it.cpu / plain.cpu, limit)})" for it in others]
                cells.append([str(plain), *ratios])
            for kind, *figures in zip(kinds, *cells, strict=True):
                rig.row(endpoint, kind, *figures)


async def setups(meter: Meter, port: int) -> None:
    authority = rig.Authority()
    async with AsyncExitStack() as stack:
        tls_port, http2_port = [
            await stack.enter_async_context(server)
            for server in [
                rig.serve(lambda path, _: REPLIES[path], authority.server()),
                rig.listen(partial(http2.converse, REPLIES), authority.server("h2")),
            ]
        ]
        plain, secure, multiplexed, two_cores = [
            await stack.enter_async_context(rig.standalone(manifests, cores=cores))
            for manifests, cores in [
                (routes(port), 1),
                (authority.secure(routes(tls_port)), 1),
                (authority.secure(routes(http2_port), http2=True), 1),
                (routes(port), 2),
            ]
        ]
        rig.table(
            "Against one core and a plain upstream",
            "set-up",
            "request",
            "CPU",
            "times",
            "rate, times",
        )
        for name, gateway, shape, kind in [
            *(
                (name, gateway, shape, "OpenAI")
                for name, gateway in [("TLS upstream", secure), ("HTTP/2 over TLS", multiplexed)]
                for shape in ("small", "220 KB", "100 events")
            ),
            ("two cores", two_cores, "small", "OpenAI"),
            ("two cores, translated", two_cores, "220 KB", "Anthropic"),
        ]:
            base, cost = await meter.compare(
                *(Case(it, ask(shape, kind)) for it in (plain, gateway))
            )
            rate = cost.per_second / base.per_second
            rig.row(name, shape, cost, f"{cost.cpu / base.cpu:.2f}", f"{rate:.2f}")


async def many_routes(meter: Meter, port: int) -> None:
    def fleet(count: int) -> list[Json]:
        chain = [rig.provider(name, port, "/0") for name in ("a", "b", "c")]
        return [rig.route(f"openai-{index}", *chain) for index in range(count)]

    async with (
        rig.standalone(fleet(1), cores=1) as one,
        rig.standalone(fleet(1000), cores=1) as many,
    ):
        # Writing each route's first status would be charged to the requests.
        await rig.until(lambda: len(list(many.directory.glob("data/*/*.status.json"))) == 1000)
        # A route that has served has more series to show.
        with await Connection.open(many.port) as client:
            for index in range(1000):
                await client.call(rig.post(f"openai-{index}", CHAT, wire.prompt(CHAT, 200)))
        rig.table(
            "Routes of three providers", "", "1 route", "1,000 routes", "times", "reply at 1,000"
        )
        for name, message, clients, is_admin in [
            ("small request", ask("small"), 16, False),
            ("/metrics", rig.request("GET", "/metrics"), 1, True),
            ("/v1/status", rig.request("GET", "/routes/default/openai-0/v1/status"), 16, False),
            ("the page", rig.request("GET", "/routes/default/openai-0/"), 16, False),
        ]:
            base, cost = await meter.compare(
                *(Case(it, message, clients, is_admin) for it in (one, many))
            )
            size = len(await rig.fetch(many.admin_port if is_admin else many.port, message))
            peak = f"{size / 1000:,.1f} KB; peak so far {many.mib('VmHWM'):.0f} MiB"
            rig.row(name, base, cost, f"{cost.cpu / base.cpu:.2f}", peak)


async def image(meter: Meter, port: int) -> None:
    source = {"type": "base64", "media_type": "image/png", "data": "iVBO" * 5_000_000}
    parts = {
        CHAT: {
            "type": "image_url",
            "image_url": {"url": f"data:image/png;base64,{source['data']}"},
        },
        MESSAGES: {"type": "image", "source": source},
    }
    rig.table("A 20 MB image for OpenAI, one at a time", "client", "CPU", "peak memory added")
    for endpoint, part in parts.items():
        body = wire.prompt(endpoint, 100) | {"messages": [{"role": "user", "content": [part]}]}
        async with rig.standalone(routes(port), cores=1) as gateway:
            before = gateway.mib()
            [cost] = await meter.compare(Case(gateway, rig.post("openai-0", endpoint, body), 1))
            rig.row(endpoint, cost, f"{gateway.mib('VmHWM') - before:.0f} MiB")


async def intake(meter: Meter, port: int) -> None:
    # In manual mode jobs are stored and none runs.
    provider = rig.provider("p", port, "/0")
    route = rig.route("jobs", provider, mode="Manual", queue={"maxDepth": 1_000_000})
    message = rig.post("jobs", "jobs", {"endpoint": CHAT, "body": wire.prompt(CHAT, 1000)})
    async with rig.standalone([route]) as gateway:
        rig.table("Jobs of 1 KB into SQLite, over HTTP", "clients", "jobs a second", "CPU")
        costs = await meter.compare(Case(gateway, message, 1), Case(gateway, message, 64))
        for clients, cost in zip((1, 64), costs, strict=True):
            rig.row(clients, f"{cost.per_second:,.0f}", cost)


async def seconds_behind(waiting: int, port: int) -> str:
    """How long a job takes to get past older ones whose model has no usable provider."""
    absent: Json = {"forModels": ["down"], "apiKeySecretRef": {"name": "missing", "key": "key"}}
    providers = [rig.provider("p", port, **absent), rig.provider("q", port, "/0", forModels=["up"])]

    def route(mode: str) -> list[Json]:
        return [rig.route("jobs", *providers, mode=mode, queue={"maxDepth": 1_000_000})]

    async def submit(model: str, count: int) -> None:
        job = {"endpoint": CHAT, "body": wire.prompt(CHAT, 1000) | {"model": model}}
        with await Connection.open(gateway.port) as client:
            for _ in range(count):
                await client.call(rig.post("jobs", "jobs", job))

    async with rig.standalone(route("Manual")) as gateway:
        await rig.together(50, partial(submit, "down", waiting // 50))
        await submit("up", 1)
        rig.write_routes(gateway.directory / "routes.json", route("Auto"))
        began, succeeded = time.monotonic(), "/routes/default/jobs/v1/jobs?status=succeeded"
        while b"job_" not in await rig.fetch(gateway.port, rig.request("GET", succeeded)):
            if time.monotonic() - began > BACKLOG_PATIENCE:
                return f"over {BACKLOG_PATIENCE}"
            await asyncio.sleep(0.2)
        return f"{time.monotonic() - began:.1f}"


async def backlog(_: Meter, port: int) -> None:
    rig.table("A job behind those of a model that is down", "jobs ahead", "seconds")
    for waiting in (1000, 10_000, 100_000):
        rig.row(f"{waiting:,}", await seconds_behind(waiting, port))


async def main() -> None:
    parts = {it.__name__: it for it in (translation, setups, image, intake, backlog, many_routes)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=0.5, help="of each case in each round")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    args = parser.parse_args()
    async with rig.serve(lambda path, _: REPLIES[path]) as port:
        for name in args.parts:
            await parts[name](Meter(args.seconds), port)


if __name__ == "__main__":
    rig.run(main())
