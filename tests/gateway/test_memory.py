"""Large bodies pass, and those that memory cannot hold are refused at no cost to the rest."""

import itertools

import pytest

from harness.gateway import (
    CHAT,
    MESSAGES,
    calls,
    error_of,
    held,
    route,
    served_by,
    until,
    wait_calls,
)
from harness.replies import HANG, Reply
from harness.wait import consistently, eventually

MIB = 1 << 20


def assert_busy(response):
    error_of(response, 503, "gateway_busy")
    assert "retry-after" in response.headers
    assert response.headers.get("x-should-retry") != "false"


def test_a_large_body_passes_both_ways(pair, primary):
    image = "A" * 20 * MIB
    primary.reply = Reply(body=CHAT.whole(image[: 2 * MIB]))
    assert len(pair().ask(image=image).content) > 2 * MIB
    assert len(calls(primary)[0].json["image"]) == len(image)


def test_bodies_share_a_memory_limit_that_spares_small_ones(serve, primary, background, gate):
    gateway = serve(route([primary.spec()]), flags=["--max-buffered-mib", 8])
    primary.script(held(gate))
    first = background(gateway.ask, image="A" * 4 * MIB)
    wait_calls(primary)
    assert_busy(gateway.ask(image="A" * 5 * MIB))
    assert served_by(gateway.ask()) == "primary"
    gate.set()
    assert served_by(first.result()) == "primary"
    eventually(lambda: gateway.ask(image="A" * 5 * MIB).is_success)
    assert gateway.failures() == 0


def test_a_body_that_can_never_fit_is_not_told_to_try_again(serve, primary):
    gateway = serve(route([primary.spec()]), flags=["--max-buffered-mib", 1])
    error_of(gateway.ask(image="A" * 2 * MIB), 413, "request_too_large")


def test_an_endless_event_fails_over(pair, primary):
    primary.reply = lambda _: Reply(pieces=["data: ", *[b"x" * MIB] * 33, 60])
    assert served_by(pair(retry={"maxAttempts": 1}).ask(stream=True)) == "backup"


def test_a_reply_that_finds_no_memory_may_be_asked_for_again(serve, primary, background, gate):
    gateway = serve(route([primary.spec()]), flags=["--max-buffered-mib", 8])
    primary.script(held(gate))
    primary.reply = Reply(body=CHAT.whole("A" * 3 * MIB))
    background(gateway.ask, image="A" * 4 * MIB)
    wait_calls(primary)
    assert_busy(gateway.ask())
    gate.set()
    eventually(lambda: gateway.ask().is_success)
    assert gateway.failures() == 0


def test_an_unfinished_event_counts_against_the_limit(serve, primary, backup, gate):
    gateway = serve(route([primary.spec(), backup.spec()]), flags=["--max-buffered-mib", 8])
    primary.script(Reply(pieces=itertools.chain(["data: ", b"x" * 7 * MIB], until(gate))))
    assert served_by(gateway.ask(stream=True)) == "backup"
    assert served_by(gateway.ask(image="A" * 5 * MIB)) == "primary"


def test_translated_copies_have_a_limit_of_their_own(serve, primary, background, gate):
    gateway = serve(route([primary.spec("Anthropic")]), flags=["--max-buffered-mib", 8])
    primary.script(held(gate, MESSAGES))
    first = background(gateway.ask, prompt="a" * 3 * MIB)
    wait_calls(primary)
    # Small as a body, and large once it is taken apart.
    turns = [{"role": role, "content": "a"} for role in ["user", "assistant"] * 4000 + ["user"]]
    refused = gateway.ask(messages=turns)
    assert_busy(refused)
    assert refused.headers["x-llmroute-attempts"] == "0"
    assert served_by(gateway.ask(MESSAGES, messages=turns)) == "primary"
    assert served_by(gateway.ask()) == "primary"
    gate.set()
    assert served_by(first.result()) == "primary"
    assert served_by(gateway.ask(messages=turns)) == "primary"
    assert gateway.failures() == 0


def test_one_routes_copies_leave_room_for_anothers(serve, primary, backup):
    primary.reply = HANG
    # Hedged, each request has a copy for every provider, and so more copies than bodies.
    chain = [primary.spec("Anthropic", name=f"p{index}") for index in range(8)]
    routes = (
        route(chain, timeouts={"hedgeAfter": "1ms"}),
        route([backup.spec("Anthropic")], "sales"),
    )
    gateway = serve(*routes, flags=["--max-buffered-mib", 4])
    long = CHAT.request("word " * 160_000)
    with gateway.dial(long):
        wait_calls(primary, 2)
        consistently(lambda: gateway.client("sales").post(CHAT.path, json=long).is_success, 1)


@pytest.mark.parametrize(
    "rewrites", [{"type": "Anthropic"}, {"adapt": {"maxContextTokens": 1000}}], ids=str
)
def test_a_million_values_pass_through_but_are_not_rewritten(serve, primary, backup, rewrites):
    picky = primary.spec(**rewrites)
    gateway = serve(route([picky, backup.spec()]), route([picky], name="alone"))
    messages = [{}] * 500_001
    assert served_by(gateway.ask(messages=messages)) == "backup"
    refused = gateway.client("alone").ask(messages=messages)
    assert "over 1000000 JSON values" in error_of(refused, 400, "unsupported_feature")
    assert primary.requests == []
