"""The controller on a real API server, against T: the time of a bare status patch to each route."""

import argparse
import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager
from datetime import datetime
from itertools import pairwise

import cluster
import rig
import wire
from cluster import Cluster
from rig import Json, Llmroute

PROVIDERS = ["first", "second", "third"]
ANSWER = wire.reply(wire.CHAT)
OUTAGE = wire.whole({"error": {"message": "overloaded", "type": "server_error"}}, 503)
# A leader that has not renewed its Lease for this long stops writing.
LEASE_TERM = 10
PATIENCE = 1800


class Observer:
    """What the API server has shown of one namespace's routes, and of the Lease."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.statuses: dict[str, Json] = {}
        self.writes: list[float] = []
        self.renewals: list[tuple[float, str]] = []

    def see_route(self, route: Json) -> None:
        self.statuses[route["metadata"]["name"]] = route["status"]
        self.writes.append(time.time())

    def see_lease(self, lease: Json) -> None:
        if lease["metadata"]["name"] == "llmroute" and (
            holder := lease["spec"].get("holderIdentity")
        ):
            self.renewals.append((time.time(), holder))

    async def all_show(self, holds: Callable[[Json], bool]) -> float:
        """Waits until it holds for every route's status, and returns the time."""
        async with asyncio.timeout(PATIENCE):
            while len(self.statuses) < self.count or not all(map(holds, self.statuses.values())):
                await asyncio.sleep(0.05)
        return time.time()


def is_reported(status: Json) -> bool:
    """Accepted, with every provider probed."""
    return [it["health"] for it in status.get("providers", [])] == ["Healthy"] * len(PROVIDERS)


def manifests(count: int, port: int, shared: bool = True) -> Iterator[Json]:
    """Routes that share their providers, probes and Secret, or that each have their own."""
    for index in range(count):
        owner = "all" if shared else f"r{index}"
        if index == 0 or not shared:
            yield cluster.secret(owner)
        key = {"name": owner, "key": "key"}
        chain = [rig.provider(it, port, f"/{it}/{owner}", apiKeySecretRef=key) for it in PROVIDERS]
        probe = {"interval": "10s" if shared else "1m"}
        yield rig.manifest("LlmRoute", f"r{index}", spec={"providers": chain, "probe": probe})


class Bench:
    def __init__(self, api: Cluster, port: int, failing: set[str]) -> None:
        self.api, self.port, self.failing = api, port, failing

    async def bare_patches(self, namespace: str, count: int) -> float:
        routes = cluster.path_of("LlmRoute", namespace)
        patch = {"status": {"message": "patched"}}
        return await self.api.write(
            "PATCH", ((f"{routes}/r{i}/status", patch) for i in range(count))
        )

    @asynccontextmanager
    async def operating(
        self, namespace: str, count: int
    ) -> AsyncIterator[tuple[Llmroute, Observer]]:
        seen = Observer(count)
        async with (
            self.api.watch(cluster.path_of("LlmRoute", namespace), seen.see_route),
            self.api.watch("/apis/coordination.k8s.io/v1/leases", seen.see_lease),
            self.api.operator(namespace) as operator,
        ):
            yield operator, seen

    async def fleet(self, count: int, shared: bool, idle_seconds: float) -> None:
        namespace = f"{'shared' if shared else 'apart'}-{count}"
        await self.api.create(namespace, manifests(count, self.port, shared))
        rig.table(f"{count:,} routes that share {'all' if shared else 'nothing'}", "what", "figure")
        t = await self.bare_patches(namespace, count)
        rig.row("T", f"{t:.1f} s")
        began = time.time()
        async with self.operating(namespace, count) as (operator, seen):

            def report(what: str, took: float, limit: float, writes: int, cpu: float) -> None:
                writes, cpu = len(seen.writes) - writes, operator.cpu_seconds() - cpu
                effort = f"{writes:,} writes, {cpu:.1f} s CPU"
                rig.row(what, f"{took:.1f} s, {rig.against(took / t, limit, ' T')}; {effort}")

            report("start to all reported", await seen.all_show(is_reported) - began, 5, 0, 0)
            rig.row("memory then", f"{operator.mib():.0f} MiB")
            if idle_seconds:
                await idle(operator, seen, idle_seconds)
            if shared:
                before = len(seen.writes), operator.cpu_seconds()
                self.failing.add(PROVIDERS[0])
                ended = await seen.all_show(lambda status: status["level"] == 1)
                self.failing.clear()
                opened = min(it["providers"][0]["openedAt"] for it in seen.statuses.values())
                took = ended - datetime.fromisoformat(opened).timestamp()
                report("breaker open to all at level 1", took, 3, *before)
            times, holders = zip(*seen.renewals, strict=True)
            gap = max(later - earlier for earlier, later in pairwise([*times, time.time()]))
            rig.row(
                "Lease",
                f"{len(set(holders))} holder, longest gap {rig.against(gap, LEASE_TERM, ' s')}",
            )
            rig.row("peak memory", rig.against(operator.mib("VmHWM"), max(100, count / 10), " MiB"))

    async def secrets(self) -> None:
        rig.table("10 routes", "unrelated Secrets of 500 KB", "peak memory")
        for count in (0, 300):
            namespace, data = f"secrets-{count}", {"blob": "x" * 500_000}
            others = [rig.manifest("Secret", f"other-{i}", stringData=data) for i in range(count)]
            await self.api.create(namespace, [*manifests(10, self.port), *others])
            async with self.operating(namespace, 10) as (operator, seen):
                await seen.all_show(is_reported)
                rig.row(count, f"{operator.mib('VmHWM'):.1f} MiB")


async def idle(operator: Llmroute, seen: Observer, seconds: float) -> None:
    # The refreshes that gave way to the start's writes belong to the start.
    await asyncio.sleep(2)
    writes, cpu = len(seen.writes), operator.cpu_seconds()
    await asyncio.sleep(seconds)
    each_second = Counter(map(int, seen.writes[writes:]))
    limit = max(5, seen.count / 200)
    mean, share = each_second.total() / seconds, (operator.cpu_seconds() - cpu) / seconds
    busiest = rig.against(max(each_second.values(), default=0), limit, " in the busiest")
    rig.row(
        f"idle for {seconds:g} s", f"{mean:.1f} writes a second, {busiest}; {share:.1%} of a core"
    )


async def main() -> None:
    parts = ["shared", "apart", "secrets"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--routes", type=int, default=1000)
    parser.add_argument("--idle", type=float, default=300, help="seconds; status refreshes in 300")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    args = parser.parse_args()
    failing = set[str]()

    def reply(path: str, _: rig.Connection) -> bytes:
        return OUTAGE if path.split("/")[1] in failing else ANSWER

    async with cluster.start() as api, rig.serve(reply) as port:
        bench = Bench(api, port, failing)
        for part in args.parts:
            if part == "secrets":
                await bench.secrets()
            else:
                await bench.fleet(args.routes, part == "shared", args.idle)


if __name__ == "__main__":
    rig.run(main())
