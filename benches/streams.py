"""Many open streams: the gateway's memory for each, and the delay that it adds to a token."""

import argparse
import asyncio
import os
import select
import statistics
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from itertools import product
from typing import NamedTuple

import rig
import wire
from rig import Connection

TOKEN_INTERVAL = 0.02
# No other byte of an event is a tilde, so counting them counts tokens.
TOKEN = wire.event(wire.chat_delta("~"))


class Stream(NamedTuple):
    """The file descriptors of its two ends."""

    provider: int
    client: int


class Pacing(NamedTuple):
    per_second: float
    tokens: int
    median_ms: float
    p99_ms: float


class Provider:
    """Starts each stream, and leaves the rest of it to `pace`."""

    def __init__(self) -> None:
        self.newest = -1

    def reply(self, _: str, connection: Connection) -> bytes:
        self.newest = connection.writer.get_extra_info("socket").fileno()
        return wire.STREAM_HEAD + TOKEN

    @asynccontextmanager
    async def streams(self, port: int, count: int, size: int) -> AsyncIterator[list[Stream]]:
        message = rig.post("streams", wire.CHAT, wire.prompt(wire.CHAT, size, stream=True))
        streams: list[Stream] = []
        with ExitStack() as stack:
            async with asyncio.timeout(600):
                for _ in range(count):
                    client = stack.enter_context(await Connection.open(port))
                    client.writer.write(message)
                    if (status := await client.head()) != "200":
                        raise RuntimeError(
                            f"stream {len(streams)}: {status} {await client.body()!r}"
                        )
                    await client.reader.readuntil(b"\n\n\r\n")
                    descriptor = client.writer.get_extra_info("socket").fileno()
                    streams.append(Stream(self.newest, descriptor))
            yield streams
        await asyncio.sleep(1)


def pace(streams: list[Stream], seconds: float) -> Pacing:
    """Sends each stream a token every 20 ms, evenly staggered, and times it to the other end.

    It blocks, and uses the sockets directly, since asyncio would be slower than the gateway.
    """
    sent_at = {it.client: deque[float]() for it in streams}
    delays: list[float] = []
    sent, step, began = 0, TOKEN_INTERVAL / len(streams), time.perf_counter()
    with select.epoll() as readable:
        for stream in streams:
            readable.register(stream.client, select.EPOLLIN)
        while (elapsed := time.perf_counter() - began) < seconds or len(delays) < sent:
            if elapsed > seconds + 60:
                raise RuntimeError(f"{sent - len(delays)} tokens never arrived")
            if sent * step <= elapsed < seconds:
                stream = streams[sent % len(streams)]
                sent_at[stream.client].append(time.perf_counter())
                os.write(stream.provider, TOKEN)
                sent += 1
            for client, _ in readable.poll(0):
                arrived, now = os.read(client, 65536).count(b"~"), time.perf_counter()
                delays.extend(now - sent_at[client].popleft() for _ in range(arrived))
    percentiles = statistics.quantiles(delays, n=100)
    return Pacing(sent / seconds, sent, percentiles[49] * 1000, percentiles[98] * 1000)


def routes(port: int, count: int) -> list[rig.Json]:
    upstream = rig.provider("p", port, limits={"maxConcurrent": count})
    return [rig.route("streams", upstream, timeouts={"streamIdle": "10m"})]


async def memory(provider: Provider, port: int, count: int, seconds: float) -> None:
    rig.table(f"{count:,} open streams", "upstream", "prompt", "KiB for each", "MiB in all")
    authority = rig.Authority()
    async with rig.serve(provider.reply, authority.server()) as tls_port:
        upstreams = {"plain": routes(port, count), "TLS": authority.secure(routes(tls_port, count))}
        for name, size in product(upstreams, (1000, 20_000, 220_000)):
            async with rig.standalone(upstreams[name], cores=1) as gateway:
                before = gateway.mib()
                async with provider.streams(gateway.port, count, size) as streams:
                    # Tokens are written straight to the sockets, which TLS would not bear.
                    if name == "plain":
                        pace(streams, seconds)
                    each = rig.against((gateway.mib() - before) * 1024 / count, 64)
                    rig.row(name, f"{size // 1000} KB", each, f"{gateway.mib():.0f}")


async def delay(provider: Provider, port: int, count: int, seconds: float) -> None:
    steps = [max(1, count // share) for share in (50, 20, 10, 5, 2, 1)]
    async with provider.streams(port, count, 1000) as streams:
        direct = [pace(streams[:paced], seconds) for paced in steps]
    async with (
        rig.standalone(routes(port, count), cores=1) as gateway,
        provider.streams(gateway.port, count, 1000) as streams,
    ):
        rig.table(
            f"Tokens 20 ms apart on some of {count:,} open streams, against no gateway",
            *("paced", "tokens a second due", "sent", "added at the median", "p99", "CPU a token"),
        )
        for paced, base in zip(steps, direct, strict=True):
            cpu = gateway.cpu_seconds()
            through = pace(streams[:paced], seconds)
            rig.row(
                paced,
                f"{paced / TOKEN_INTERVAL:,.0f}",
                f"{through.per_second:,.0f}",
                rig.against(through.median_ms - base.median_ms, 1, " ms"),
                f"{through.p99_ms:.1f} ms",
                f"{(gateway.cpu_seconds() - cpu) / through.tokens * 1e6:.1f} µs",
            )


async def main() -> None:
    parts = {it.__name__: it for it in (memory, delay)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=5000)
    parser.add_argument("--seconds", type=float, default=2, help="of tokens, for each row")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    args = parser.parse_args()
    # The gateway has the last CPU.
    os.sched_setaffinity(0, rig.CPUS[:1])
    provider = Provider()
    async with rig.serve(provider.reply) as port:
        for name in args.parts:
            await parts[name](provider, port, args.streams, args.seconds)


if __name__ == "__main__":
    rig.run(main())
