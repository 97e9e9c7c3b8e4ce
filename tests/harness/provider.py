"""A provider inside the test, which records what it is sent and says what it is told to."""

import json
import select
import socket
import ssl
import struct
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import trustme

from harness.replies import RESET, Reply, healthy
from harness.wait import eventually


@dataclass
class Request:
    method: str
    path: str
    headers: Message  # Ignores case, and gives None for a header that is absent.
    body: bytes
    at: float = field(default_factory=time.monotonic)
    hung_up: bool = False  # The caller left before the reply was complete.

    @property
    def json(self):
        return json.loads(self.body)


class Provider:
    """Answers with what `script` queued, one reply each, and after that with `reply`.

    A reply is a `Reply`, or a function from a `Request` to one.
    """

    def __init__(self, name, tls=False):
        self.name = name
        self.reply = healthy
        self.requests = []
        self.port = 0
        self.ca = trustme.CA() if tls else None
        self._script = deque()
        self._server = None
        self._placeholder = socket.socket()
        self.start()

    @property
    def url(self):
        return f"{'https' if self.ca else 'http'}://127.0.0.1:{self.port}"

    @property
    def ca_pem(self):
        return self.ca.cert_pem.bytes().decode()

    def spec(self, type="OpenAI", **fields):
        """An entry for `spec.providers`."""
        spec = {"name": self.name, "type": type, "model": "test-model", "baseUrl": f"{self.url}/v1"}
        if type == "GigaChat":
            spec["gigachat"] = {"authUrl": f"{self.url}/oauth"}
        return spec | fields

    def script(self, *replies):
        self._script.extend(replies)

    def heal(self):
        self._script.clear()
        self.reply = healthy

    def wait_requests(self, count=1):
        """Waits for this many more requests, and returns them."""
        before = len(self.requests)
        eventually(lambda: len(self.requests) >= before + count)
        return self.requests[before : before + count]

    def start(self):
        """Listens, on the same port as before if there was one."""
        self._placeholder.close()
        self._server = _Server(self)
        self.port = self._server.server_address[1]
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    def stop(self):
        """Drops the open connections and refuses new ones."""
        if server := self._server:
            self._server = None
            server.shutdown()
            server.server_close()
            # Bound but not listening, so that no other test's server is given the port.
            self._placeholder = socket.socket()
            self._placeholder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            self._placeholder.bind(("127.0.0.1", self.port))
            for connection in list(server.connections):
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)

    def _answer(self, request):
        try:
            reply = self._script.popleft()
        except IndexError:
            reply = self.reply
        self.requests.append(request)
        return reply if isinstance(reply, Reply) else reply(request)


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, provider):
        super().__init__(("127.0.0.1", provider.port), _Handler)
        self.provider = provider
        self.connections = set()
        if provider.ca:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            provider.ca.issue_cert("127.0.0.1").configure_cert(tls)
            self.socket = tls.wrap_socket(
                self.socket, server_side=True, do_handshake_on_connect=False
            )


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections.add(self.connection)
        with suppress(OSError):
            super().handle()
        self.server.connections.discard(self.connection)

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        request = Request(self.command, self.path, self.headers, body)
        reply = self.server.provider._answer(request)
        try:
            self._send(reply)
        except OSError:
            request.hung_up = self.close_connection = True

    do_GET = do_PUT = do_DELETE = do_CONNECT = do_POST

    def _send(self, reply):
        self._pause(reply.delay)
        if reply.body is RESET:
            return self._reset()
        streamed = reply.pieces is not None
        body = encode(reply.body)
        headers = {"content-type": "text/event-stream" if streamed else "application/json"}
        headers |= {"transfer-encoding": "chunked"} if streamed else {"content-length": len(body)}
        headers |= {name.lower(): value for name, value in reply.headers.items()}
        self.send_response_only(reply.status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if not streamed:
            return self.wfile.write(body)
        for piece in reply.pieces:
            if piece is RESET:
                return self._reset()
            if isinstance(piece, int | float):
                self._pause(piece)
            elif chunk := encode(piece):
                self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")

    def _pause(self, seconds):
        # The caller has nothing more to send, so a readable socket is a closed one.
        watch = select.poll()
        watch.register(self.connection, select.POLLIN)
        if seconds and watch.poll(seconds * 1000):
            raise ConnectionError("the caller hung up")

    def _reset(self):
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.rfile.close()
        self.connection.close()
        self.close_connection = True


def encode(body):
    if isinstance(body, bytes):
        return body
    return (body if isinstance(body, str) else json.dumps(body)).encode()
