"""A provider that speaks HTTP/2, and gives the same fixed replies as `rig.serve`."""

import re
from collections.abc import Mapping

from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.events import DataReceived, RequestReceived, StreamEnded
from h2.settings import SettingCodes
from rig import MIB, Connection


def frames(reply: bytes) -> tuple[bytes, list[bytes]]:
    """The content type of an HTTP/1.1 reply, and its chunks."""
    head, body = reply.split(b"\r\n\r\n", 1)
    chunks = body.split(b"\r\n")[1:-3:2] if b"chunked" in head else [body]
    return re.findall(rb"content-type: (\S+)", head)[0], chunks


async def converse(replies: Mapping[str, bytes], connection: Connection) -> None:
    peer = H2Connection(H2Configuration(client_side=False))
    peer.initiate_connection()
    peer.update_settings({SettingCodes.INITIAL_WINDOW_SIZE: MIB})
    peer.increment_flow_control_window(16 * MIB)
    paths: dict[int, str] = {}
    while data := await connection.reader.read(MIB):
        for event in peer.receive_data(data):
            if isinstance(event, RequestReceived):
                paths[event.stream_id] = dict(event.headers)[b":path"].decode()
            elif isinstance(event, DataReceived):
                peer.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
            elif isinstance(event, StreamEnded):
                kind, chunks = frames(replies[paths.pop(event.stream_id)])
                peer.send_headers(event.stream_id, [(b":status", b"200"), (b"content-type", kind)])
                for chunk in chunks:
                    peer.send_data(event.stream_id, chunk)
                peer.end_stream(event.stream_id)
        connection.writer.write(peer.data_to_send())
