"""What the benchmarks share: llmroute as a process, and an HTTP client and server that cost little.

They need Linux, for /proc. LLMROUTE names the binary.
"""

import asyncio
import json
import os
import resource
import ssl
import subprocess
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import trustme

Json = dict[str, Any]

ROOT = Path(__file__).resolve().parent.parent
BINARY = os.environ.get("LLMROUTE", str(ROOT / "target/release/llmroute"))
CPUS = sorted(os.sched_getaffinity(0))
HOST = "127.0.0.1"
KEY = "bench-key"
MIB = 1 << 20


class Connection:
    """One kept-alive HTTP/1.1 connection."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.reader, self.writer = reader, writer
        self.headers: dict[str, str] = {}

    @classmethod
    async def open(cls, port: int, tls: ssl.SSLContext | None = None) -> Self:
        return cls(*await asyncio.open_connection(HOST, port, ssl=tls, limit=MIB))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.writer.transport.abort()

    async def head(self) -> str:
        """Reads a head, and returns a request's path or a reply's status."""
        first, *lines = (await self.reader.readuntil(b"\r\n\r\n")).decode().split("\r\n")[:-2]
        self.headers = dict(line.lower().split(": ", 1) for line in lines)
        return first.split()[1]

    async def chunks(self) -> AsyncIterator[bytes]:
        if "transfer-encoding" not in self.headers:
            yield await self.reader.readexactly(int(self.headers.get("content-length", 0)))
            return
        while size := int(await self.reader.readuntil(b"\r\n"), 16):
            yield (await self.reader.readexactly(size + 2))[:-2]
        await self.reader.readexactly(2)

    async def body(self) -> bytes:
        return b"".join([it async for it in self.chunks()])

    async def call(self, message: bytes) -> bytes:
        """Returns the body of a successful reply."""
        self.writer.write(message)
        status, body = await self.head(), await self.body()
        if not status.startswith("2") or b"stream_interrupted" in body:
            raise RuntimeError(f"{message[:70]!r} got {status}: {body[-400:]!r}")
        return body


def request(
    method: str, path: str, body: Json | None = None, key: str = KEY, kind: str = "json"
) -> bytes:
    content = b"" if body is None else json.dumps(body, ensure_ascii=False).encode()
    return (
        f"{method} {path} HTTP/1.1\r\nhost: {HOST}\r\nauthorization: Bearer {key}\r\n"
        f"content-type: application/{kind}\r\ncontent-length: {len(content)}\r\n\r\n"
    ).encode() + content


def post(route_name: str, endpoint: str, body: Json) -> bytes:
    return request("POST", f"/routes/default/{route_name}/v1/{endpoint}", body)


async def fetch(port: int, message: bytes) -> bytes:
    with await Connection.open(port) as connection:
        return await connection.call(message)


@asynccontextmanager
async def listen(
    converse: Callable[[Connection], Awaitable[None]], tls: ssl.SSLContext | None = None
) -> AsyncIterator[int]:
    """Runs `converse` for each connection. Yields the port."""

    async def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        ends = (OSError, asyncio.IncompleteReadError, asyncio.CancelledError)
        with Connection(reader, writer) as connection, suppress(*ends):
            await converse(connection)

    server = await asyncio.start_server(accept, HOST, 0, ssl=tls, backlog=4096, limit=MIB)
    try:
        yield server.sockets[0].getsockname()[1]
    finally:
        server.close()


def serve(
    reply: Callable[[str, Connection], bytes], tls: ssl.SSLContext | None = None
) -> AbstractAsyncContextManager[int]:
    """A provider that answers each request with `reply(path, connection)`. Yields its port."""

    async def converse(connection: Connection) -> None:
        while True:
            path = await connection.head()
            await connection.body()
            connection.writer.write(reply(path, connection))

    return listen(converse, tls)


class Authority:
    """TLS for the providers of a benchmark."""

    def __init__(self) -> None:
        self.ca = trustme.CA()

    def server(self, protocol: str = "http/1.1") -> ssl.SSLContext:
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.set_alpn_protocols([protocol])
        self.ca.issue_cert(HOST).configure_cert(tls)
        return tls

    def secure(self, routes: list[Json], **fields: object) -> list[Json]:
        """The same routes, calling their providers over TLS and with `fields`."""
        for it in (provider for route in routes for provider in route["spec"]["providers"]):
            trust = {"secretRef": {"name": "ca", "key": "pem"}}
            it.update(fields, baseUrl=it["baseUrl"].replace("http:", "https:"), ca=trust)
        pem = self.ca.cert_pem.bytes().decode()
        return [*routes, manifest("Secret", "ca", stringData={"pem": pem})]


def manifest(kind: str, name: str, **fields: object) -> Json:
    version = "llmroute.dev/v1alpha1" if kind == "LlmRoute" else "v1"
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, **fields}


def provider(name: str, port: int, prefix: str = "", **fields: object) -> Json:
    return {"name": name, "model": name, "baseUrl": f"http://{HOST}:{port}{prefix}/v1", **fields}


def route(name: str, *providers: Json, **spec: object) -> Json:
    """A route for `write_routes`, which takes KEY and sends no probes unless `spec` says so."""
    defaults = {"clientKeySecretRef": {"name": "keys", "key": "key"}, "probe": {"mode": "None"}}
    return manifest("LlmRoute", name, spec={"providers": providers, **defaults, **spec})


def write_routes(file: Path, manifests: list[Json]) -> None:
    items = [manifest("Secret", "keys", stringData={"key": KEY}), *manifests]
    draft = file.with_suffix(".draft")
    draft.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
    draft.replace(file)


async def until(is_done: Callable[[], object], seconds: float = 120) -> None:
    async with asyncio.timeout(seconds):
        while not is_done():
            await asyncio.sleep(0.02)


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="llmroute-bench-") as directory:
        yield Path(directory)


@asynccontextmanager
async def child(
    *command: str | Path, log: Path, env: Mapping[str, str] = {}
) -> AsyncIterator[subprocess.Popen[bytes]]:
    """A process that sees none of the caller's LLMROUTE_ settings, and ends with the block."""
    inherited = {name: it for name, it in os.environ.items() if not name.startswith("LLMROUTE_")}
    with log.open("wb") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, env={**inherited, **env})
    try:
        yield process
    finally:
        if process.poll() is not None:
            print(f"It exited with {process.returncode}:", log.read_text()[-2000:])
        process.terminate()
        try:
            await until(lambda: process.poll() is not None, 60)
        finally:
            process.kill()


@dataclass
class Llmroute:
    pid: int
    port: int
    admin_port: int
    directory: Path

    def cpu_seconds(self) -> float:
        # The clock that clock_getcpuclockid(3) names. /proc has the same count in steps of 10 ms.
        return time.clock_gettime(~self.pid << 3 | 2)

    def mib(self, field: str = "VmRSS") -> float:
        """Resident memory now, or its peak with VmHWM."""
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.split(f"{field}:")[1].split()[0]) / 1024

    async def totals(self, *names: str) -> list[float]:
        """Each metric, summed over its labels."""
        lines = (await fetch(self.admin_port, request("GET", "/metrics"))).decode().splitlines()
        sums: dict[str, float] = {}
        for line in lines:
            if not line.startswith("#"):
                name = line.replace("{", " ").split()[0].removeprefix("llmroute_")
                sums[name] = sums.get(name, 0) + float(line.split()[-1])
        return [sums[name] for name in names]


@asynccontextmanager
async def llmroute(
    directory: Path, *flags: str | Path, cores: int = len(CPUS), env: Mapping[str, str] = {}
) -> AsyncIterator[Llmroute]:
    """`llmroute run` on the last `cores` CPUs, once it is ready."""
    log = directory / "log"
    pin = ["taskset", "--cpu-list", ",".join(map(str, CPUS[-cores:]))]
    addresses = ["--gateway-addr", f"{HOST}:0", "--admin-addr", f"{HOST}:0"]
    rest: list[str | Path] = ["--drain-timeout", "1s", "--data-dir", directory / "data", *flags]
    async with child(*pin, BINARY, "run", *addresses, *rest, log=log, env=env) as process:

        def ports() -> dict[str, int]:
            if process.poll() is not None:
                raise RuntimeError("llmroute did not start")
            lines = log.read_text().split("\n")[:-1]
            records = [json.loads(line) for line in lines if '"listening"' in line]
            return {it["server"]: int(it["addr"].split(":")[1]) for it in records}

        await until(lambda: len(ports()) == 2)
        running = Llmroute(process.pid, ports()["gateway"], ports()["admin"], directory)
        async with asyncio.timeout(300):
            while True:
                with suppress(RuntimeError):
                    await fetch(running.admin_port, request("GET", "/readyz"))
                    break
                await asyncio.sleep(0.05)
        yield running


@asynccontextmanager
async def standalone(
    manifests: list[Json], *flags: str, cores: int = len(CPUS)
) -> AsyncIterator[Llmroute]:
    with scratch() as directory:
        file = directory / "routes.json"
        write_routes(file, manifests)
        async with llmroute(directory, "--file", file, *flags, cores=cores) as running:
            yield running


def table(title: str, *columns: str) -> None:
    print(f"\n{title} (load average {os.getloadavg()[0]:.1f})\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def against(value: float, limit: float, unit: str = "") -> str:
    return f"{value:.2f}{unit}" + (f" MISSES {limit:g}" if value > limit else "")


async def together(count: int, work: Callable[[], Awaitable[None]]) -> None:
    await asyncio.gather(*(work() for _ in range(count)))


def run(benchmark: Coroutine[Any, Any, None]) -> None:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    asyncio.run(benchmark)
