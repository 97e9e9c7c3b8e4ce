"""Providers with `http2: true`."""

import pytest

from harness.gateway import CHAT, calls, error_of, route, served_by, streamed_or_not
from harness.http2 import Http2Provider
from harness.resources import secret_manifest

ONCE = {"maxAttempts": 1}


@pytest.fixture
def provider(request):
    provider = Http2Provider(tls=getattr(request, "param", False))
    yield provider
    provider.stop()


@streamed_or_not
@pytest.mark.parametrize("provider", [False, True], ids=["clear", "TLS"], indirect=True)
def test_calls_share_one_connection(serve, provider, background, stream):
    spec, secrets = provider.spec(), []
    if provider.ca:
        spec["ca"] = {"secretRef": {"name": "ca", "key": "pem"}}
        secrets = [secret_manifest("ca", {"pem": provider.ca.cert_pem.bytes().decode()})]
    gateway = serve(route([spec]), *secrets)
    image = "A" * 200_000
    answers = [background(gateway.ask, stream=stream, image=image) for _ in range(8)]
    assert all("over HTTP/2" in answer.result().text for answer in answers)
    assert [call.json["image"] for call in calls(provider)] == [image] * 8
    assert len(provider.connections) == 1


def test_namespaces_do_not_share_a_connection(serve, provider):
    places = [("a", "one"), ("b", "one"), ("a", "two")]
    gateway = serve(*(route([provider.spec()], *place) for place in places))
    assert [served_by(gateway.client(*place).ask()) for place in places] == ["primary"] * 3
    assert len(provider.connections) == 2


@pytest.mark.parametrize("fate", ["refuse", "retire"])
def test_a_call_that_the_server_never_took_is_sent_again_and_is_no_failure(serve, provider, fate):
    gateway = serve(route([provider.spec()], retry=ONCE))
    gateway.ask()
    provider.fates = [fate]
    answer = gateway.ask(image="A" * 200_000)
    assert (served_by(answer), answer.headers["x-llmroute-attempts"]) == ("primary", "1")
    assert (provider.fates, len(calls(provider)), gateway.failures()) == ([], 2, 0)


def test_a_server_that_refuses_every_call_has_failed(serve, provider, backup):
    provider.fates = ["refuse"] * 100
    gateway = serve(route([provider.spec(), backup.spec()], retry=ONCE))
    assert served_by(gateway.ask()) == "backup"
    assert gateway.failures() == 1


def test_a_connection_that_goes_silent_is_replaced(serve, provider):
    gateway = serve(route([provider.spec()], timeouts={"connect": "1s"}))
    provider.fates = ["freeze"]
    assert served_by(gateway.ask()) == "primary"
    assert len(provider.connections) == 2


def test_a_server_without_http2_is_named_as_such(serve, primary):
    gateway = serve(route([primary.spec(http2=True)], retry=ONCE))
    assert "HTTP/2" in error_of(gateway.ask(), 503, "providers_unavailable", CHAT)
