"""A bad request gets a prompt error in its API's shape, and leaves nothing behind."""

import gzip
import json
from http.client import HTTPResponse

import pytest

from harness.gateway import (
    CHAT,
    MESSAGES,
    each_vendor,
    error_of,
    served_by,
)
from harness.process import http
from harness.wait import eventually

MIB = 1 << 20
BAD_BODIES = [
    (b"", "invalid_json", "object"),
    (b"model=any", "invalid_json", "object"),
    (b'["any"]', "invalid_json", "object"),
    (b'{"model": "any",\n"messages": [}', "invalid_json", "line 2"),
    (b'{"model": "any"} {}', "invalid_json", "trailing"),
    (b'{"model": "any", "x": "\xff"}', "invalid_json", "UTF-8"),
    (b'{"model": "any", "model": "other"}', "invalid_json", "duplicate"),
    (b'{"model": "any", "stream": "yes"}', "invalid_json", "stream"),
    (b'{"model": "any", "x": ' + b"[" * 100_000, "invalid_json", "JSON"),
    (b'{"messages": []}', "missing_model", "model"),
    (b'{"model": 4}', "missing_model", "model"),
]


@pytest.fixture
def touchy(pair, primary, backup):
    """A gateway whose breaker one failure would open. It must end the test untouched."""
    gateway = pair(breaker={"consecutiveFailures": 1})
    yield gateway
    assert primary.requests == backup.requests == []
    assert served_by(gateway.ask()) == "primary"
    assert gateway.failures() == 0


def reply_on(connection):
    reply = HTTPResponse(connection)
    reply.begin()
    return reply.status, json.load(reply)["error"]["code"]


@each_vendor
def test_malformed_bodies(touchy, api):
    for body, code, cause in BAD_BODIES:
        assert cause in error_of(touchy.post(api.path, content=body), 400, code, api), body[:50]


@each_vendor
def test_bad_headers_and_methods(touchy, api):
    for deadline in ["soon", "15", "-1s", ""]:
        response = touchy.ask(api, headers={"x-llmroute-deadline": deadline})
        assert "x-llmroute-deadline" in error_of(response, 400, "invalid_deadline", api)
    zipped = touchy.post(
        api.path, content=gzip.compress(b"{}"), headers={"content-encoding": "gzip"}
    )
    error_of(zipped, 415, "compressed_body", api)
    error_of(touchy.get(api.path), 405, "method_not_allowed", api)


def test_an_unknown_path_lists_the_known_ones(touchy):
    root = touchy.process.url("gateway")
    responses = [
        touchy.post("images/generations", json={}),
        touchy.get("files"),
        touchy.post("v1/messages", json={}),
        *(http.get(root + path) for path in ["/", "/v1/models", "/routes/default/support"]),
    ]
    for response in responses:
        assert "chat/completions" in error_of(response, 404, "unknown_path")
    from_anthropic = touchy.get("messages/batches", headers={"anthropic-version": "2023-06-01"})
    error_of(from_anthropic, 404, "unknown_path", MESSAGES)


@each_vendor
def test_an_unknown_route(touchy, api):
    response = http.post(f"{touchy.url.replace('support', 'sales')}/{api.path}", json=api.request())
    assert "default/sales" in error_of(response, 404, "route_not_found", api)


def test_an_oversized_body_is_refused_before_it_is_sent(touchy):
    with touchy.dial(b"{", length=64 * MIB + 1) as connection:
        assert reply_on(connection) == (413, "request_too_large")


def test_an_oversized_body_of_unstated_length(touchy):
    response = touchy.post(CHAT.path, content=(b" " * MIB for _ in range(65)))
    assert "64 MiB" in error_of(response, 413, "request_too_large")


def test_a_client_that_stops_sending_is_timed_out(touchy):
    with touchy.dial(b'{"model": ', length=100) as connection:
        assert touchy.is_accepted()
        assert reply_on(connection) == (408, "body_timeout")


def test_clients_that_vanish_leave_no_socket(touchy):
    assert touchy.is_accepted()
    before = touchy.open_files()
    connections = [touchy.dial(b'{"model": ', length=MIB) for _ in range(30)]
    eventually(lambda: touchy.open_files() > before + 20)
    for connection in connections:
        connection.close()
    eventually(lambda: touchy.open_files() <= before, timeout=20)
