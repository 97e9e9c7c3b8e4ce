"""A provider that speaks only HTTP/2, over TLS or in the clear."""

import socket
import ssl
import threading
from contextlib import suppress

import trustme
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.errors import ErrorCodes
from h2.events import DataReceived, RequestReceived, StreamEnded

from harness.gateway import says
from harness.provider import Request, encode


class Http2Provider:
    """`fates` says what becomes of the next calls: "refuse", "retire" or "freeze"."""

    def __init__(self, tls=False):
        self.ca = trustme.CA() if tls else None
        self.requests, self.fates, self.connections = [], [], []
        self.listener = socket.create_server(("127.0.0.1", 0))
        threading.Thread(target=self._accept, daemon=True).start()

    def spec(self):
        scheme, port = "https" if self.ca else "http", self.listener.getsockname()[1]
        url = f"{scheme}://127.0.0.1:{port}/v1"
        return {"name": "primary", "model": "test-model", "baseUrl": url, "http2": True}

    def stop(self):
        for connection in [self.listener, *self.connections]:
            with connection, suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with suppress(OSError):
            while True:
                connection, _ = self.listener.accept()
                if self.ca:
                    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
                    tls.set_alpn_protocols(["h2"])
                    self.ca.issue_cert("127.0.0.1").configure_cert(tls)
                    connection = tls.wrap_socket(connection, server_side=True)
                self.connections.append(connection)
                threading.Thread(target=self._converse, args=[connection], daemon=True).start()

    def _converse(self, connection):
        peer = H2Connection(H2Configuration(client_side=False, header_encoding="utf-8"))
        peer.initiate_connection()
        streams = {}
        with suppress(OSError):
            while data := connection.recv(65536):
                for event in peer.receive_data(data):
                    if isinstance(event, RequestReceived):
                        headers = dict(event.headers)
                        streams[event.stream_id] = Request("POST", headers[":path"], headers, b"")
                    elif isinstance(event, DataReceived):
                        streams[event.stream_id].body += event.data
                        peer.acknowledge_received_data(len(event.data), event.stream_id)
                    elif isinstance(event, StreamEnded):
                        fate = self.fates.pop(0) if self.fates else "answer"
                        if fate == "freeze":
                            return
                        if fate == "retire":
                            peer.close_connection(last_stream_id=max(0, event.stream_id - 2))
                            return connection.sendall(peer.data_to_send())
                        if fate == "refuse":
                            peer.reset_stream(event.stream_id, ErrorCodes.REFUSED_STREAM)
                        else:
                            self._answer(peer, event.stream_id, streams.pop(event.stream_id))
                connection.sendall(peer.data_to_send())

    def _answer(self, peer, stream, request):
        self.requests.append(request)
        reply = says("over HTTP/2")(request)
        kind = "text/event-stream" if reply.pieces else "application/json"
        peer.send_headers(stream, [(":status", "200"), ("content-type", kind)])
        for piece in filter(None, reply.pieces or [reply.body]):
            peer.send_data(stream, encode(piece))
        peer.end_stream(stream)
