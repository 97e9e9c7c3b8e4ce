"""What a probe sends to each kind of provider, and how it gets there."""

import itertools
import select
import socket
import socketserver
import threading
import uuid
from urllib.parse import parse_qs

import pytest

from harness.replies import Reply, gigachat_token, healthy, openai_error
from harness.resources import READABLE
from harness.wait import consistently, eventually

pytestmark = pytest.mark.usefixtures("operator")

CREDENTIALS = ["authorization", "x-api-key", "api-key"]


def credentials(request):
    return {name: request.headers[name] for name in CREDENTIALS if name in request.headers}


@pytest.mark.parametrize(
    ("type", "path", "expected"),
    [
        ("OpenAI", "/v1/chat/completions", {"authorization": "Bearer sk-test"}),
        ("AzureOpenAI", "/v1/chat/completions", {"api-key": "sk-test"}),
        ("Anthropic", "/v1/messages", {"x-api-key": "sk-test"}),
    ],
)
def test_a_probe_is_a_small_real_completion(namespace, primary, type, path, expected):
    key = namespace.secret("sk-test")
    namespace.route([primary.spec(type, apiKeySecretRef=key)]).wait_healthy()

    probe = primary.requests[0]
    assert (probe.method, probe.path) == ("POST", path)
    assert credentials(probe) == expected
    assert probe.json["model"] == "test-model"
    assert probe.json["messages"][0]["role"] == "user"
    assert probe.json.get("max_tokens", probe.json.get("max_completion_tokens")) == 16
    assert ("anthropic-version" in probe.headers) == (type == "Anthropic")


def test_every_type_works_against_the_mock(namespace, start_mock):
    mock = start_mock("mock", "--api-key", "sk-test")
    key = namespace.secret("sk-test")
    types = ["OpenAI", "AzureOpenAI", "Anthropic", "GigaChat"]
    route = namespace.quick_route([mock.spec(t, name=t, apiKeySecretRef=key) for t in types])
    route.wait_healthy()
    assert mock.stats()["tokensIssued"] == 1

    mock.fault("quota")
    for type in types:
        route.wait_provider(type, health="OutOfQuota")

    namespace.secret("sk-wrong")
    for type in types:
        route.wait_provider(type, health="Misconfigured")


def test_a_provider_without_a_key_gets_no_credential(namespace, primary, backup):
    key = namespace.secret("sk-test")
    namespace.route([primary.spec(apiKeySecretRef=key), backup.spec()]).wait_healthy()
    assert credentials(backup.requests[0]) == {}


@pytest.mark.parametrize(
    ("base", "path"),
    [
        ("/v1/", "/v1/chat/completions"),
        ("/deployments/d?api-version=1", "/deployments/d/chat/completions?api-version=1"),
    ],
)
def test_the_endpoint_is_joined_to_the_base_urls_path(namespace, primary, base, path):
    namespace.route([primary.spec(baseUrl=primary.url + base)]).wait_healthy()
    assert primary.requests[0].path == path


@pytest.mark.parametrize(
    ("refused", "wanted"),
    [("max_tokens", "max_completion_tokens"), ("max_completion_tokens", "max_tokens")],
)
def test_a_server_that_knows_one_name_for_the_token_limit_is_healthy(
    namespace, primary, refused, wanted
):
    complaint = f"Unsupported parameter: '{refused}' is not supported. Use '{wanted}' instead."
    refusal = openai_error(400, complaint, "unsupported_parameter", "invalid_request_error")
    primary.reply = lambda request: refusal if refused in request.json else healthy(request)
    namespace.quick_route([primary.spec()]).wait_healthy()
    assert primary.requests[-1].json[wanted] == 16


def test_headers_come_from_the_spec_and_from_secrets(namespace, primary):
    headers = [
        {"name": "OpenAI-Project", "value": "folder-1"},
        {"name": "Authorization", "secretRef": namespace.secret("Api-Key yandex\n")},
    ]
    namespace.route([primary.spec(headers=headers)]).wait_healthy()
    assert primary.requests[0].headers["openai-project"] == "folder-1"
    assert primary.requests[0].headers.get_all("authorization") == ["Api-Key yandex"]


def test_probe_mode_models_spends_no_tokens(namespace, primary):
    namespace.quick_route([primary.spec()], probe={"mode": "Models"}).wait_healthy()
    primary.wait_requests(2)
    assert {(sent.method, sent.path) for sent in primary.requests} == {("GET", "/v1/models")}


def test_probe_mode_none_sends_nothing_and_leaves_the_provider_usable(namespace, primary, backup):
    route = namespace.quick_route([primary.spec(probe={"mode": "None"}), backup.spec()])
    backup.wait_requests(4)
    assert primary.requests == []
    route.wait(level=0, activeProvider="primary")
    assert route.provider("primary")["health"] == "Unknown"


def test_routes_with_the_same_provider_share_its_probe(namespace, primary, backup):
    """The backup is the clock: its one route probes it at the same interval."""
    routes = [namespace.quick_route([primary.spec()], name=f"r{n}") for n in range(6)]
    for route in [*routes, namespace.quick_route([backup.spec()], name="alone")]:
        route.wait_healthy()

    before = len(primary.requests)
    backup.wait_requests(10)
    assert len(primary.requests) - before <= 20

    primary.reply = openai_error(503)
    for route in routes:
        route.wait(level=2)


def test_routes_whose_trials_are_out_of_step_do_not_each_send_one(namespace, primary):
    primary.reply = openai_error(401, code="invalid_api_key")
    breaker = {"openDuration": "1s"}
    routes = [namespace.route([primary.spec()], name=f"r{n}", breaker=breaker) for n in range(45)]
    for route in routes:
        route.wait(level=2)
    first, *_, last = primary.wait_requests(11)
    assert last.at - first.at > 3

    primary.heal()
    for route in routes:
        route.wait(level=0)


def test_routes_with_different_keys_or_models_do_not_share(namespace, primary):
    def answer(request):
        if request.headers["authorization"] != "Bearer good":
            return openai_error(401, code="invalid_api_key")
        if request.json["model"] != "test-model":
            return openai_error(404, code="model_not_found")
        return healthy(request)

    primary.reply = answer
    good, bad = namespace.secret("good", name="good"), namespace.secret("bad", name="bad")
    works = namespace.quick_route([primary.spec(apiKeySecretRef=good)], name="works")
    key = namespace.quick_route([primary.spec(apiKeySecretRef=bad)], name="key")
    model = namespace.quick_route([primary.spec(apiKeySecretRef=good, model="old")], name="model")
    key.wait(level=2)
    model.wait(level=2)
    assert works.wait_healthy().events() == []


def test_a_redirect_is_not_followed(namespace, primary, backup):
    primary.reply = Reply(307, headers={"location": f"{backup.url}/v1/chat/completions"})
    route = namespace.quick_route([primary.spec(apiKeySecretRef=namespace.secret("sk-test"))])
    route.wait(level=2)
    assert "307" in route.provider("primary")["message"]
    assert backup.requests == []


def ca_in_secret(namespace, pem):
    return {"secretRef": namespace.secret(pem, name="ca")}


def ca_in_config_map(namespace, pem):
    metadata = {"name": "ca", "labels": READABLE}
    namespace.apply(
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"ca.crt": pem}}
    )
    return {"configMapRef": {"name": "ca", "key": "ca.crt"}}


@pytest.mark.parametrize("store", [ca_in_secret, ca_in_config_map])
def test_a_private_ca_is_trusted_only_where_it_is_named(namespace, start_provider, store):
    private = start_provider("private", tls=True)
    ca = store(namespace, private.ca_pem)
    route = namespace.quick_route([private.spec(name="plain"), private.spec(ca=ca)])
    route.wait_provider("private", health="Healthy")
    assert "certificate" in route.wait_provider("plain", breaker="Open")["message"].lower()


def test_a_ca_that_is_not_pem_is_reported_until_it_is_replaced(namespace, start_provider):
    private = start_provider("private", tls=True)
    route = namespace.quick_route([private.spec(ca=ca_in_config_map(namespace, "not PEM"))])
    assert "PEM" in route.wait_provider("private", health="Misconfigured")["message"]
    ca_in_config_map(namespace, private.ca_pem)
    route.wait_healthy()


def test_plain_http_goes_through_the_proxy(namespace, primary, start_provider):
    proxy = start_provider("proxy")
    namespace.route([primary.spec(proxyUrl=proxy.url)]).wait_healthy()
    assert proxy.requests[0].path == f"{primary.url}/v1/chat/completions"
    assert primary.requests == []


class Tunnel(socketserver.StreamRequestHandler):
    """A CONNECT proxy to the one port that the test names."""

    def handle(self):
        self.server.heads.append(b"".join(iter(self.rfile.readline, b"\r\n")).decode())
        with socket.create_connection(("127.0.0.1", self.server.target)) as upstream:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            peer = {self.connection: upstream, upstream: self.connection}
            while data := (source := select.select(list(peer), [], [])[0][0]).recv(65536):
                peer[source].sendall(data)


def test_https_is_tunnelled_through_the_proxy(namespace, start_provider, request):
    private = start_provider("private", tls=True)
    proxy = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel)
    proxy.daemon_threads, proxy.heads, proxy.target = True, [], private.port
    threading.Thread(target=proxy.serve_forever, daemon=True).start()
    request.addfinalizer(proxy.shutdown)

    spec = private.spec(
        proxyUrl=f"http://user:pass@127.0.0.1:{proxy.server_address[1]}",
        ca=ca_in_secret(namespace, private.ca_pem),
        apiKeySecretRef=namespace.secret("sk-test"),
    )
    namespace.route([spec]).wait_healthy()
    assert proxy.heads[0].startswith(f"CONNECT 127.0.0.1:{private.port} ")
    assert "Basic dXNlcjpwYXNz" in proxy.heads[0]
    assert "sk-test" not in proxy.heads[0]
    assert "proxy-authorization" not in private.requests[0].headers


class GigaChat:
    """Accepts only the token that it issued last."""

    def __init__(self, lifetime=1800):
        self.lifetime = lifetime
        self.numbers = itertools.count(1)
        self.token = None
        self.issued = self.refused = 0

    def __call__(self, request):
        if request.path == "/oauth":
            self.issued += 1
            self.token = f"token-{next(self.numbers)}"
            return gigachat_token(self.token, self.lifetime)
        if request.headers["authorization"] != f"Bearer {self.token}":
            self.refused += 1
            return Reply(401, {"status": 401, "message": "Token has expired"})
        return healthy(request)


def gigachat_route(namespace, provider, **fields):
    key = namespace.secret("aWQ6c2VjcmV0")
    return namespace.quick_route([provider.spec("GigaChat", apiKeySecretRef=key, **fields)])


def test_gigachat_trades_its_key_for_a_token_over_its_own_ca(namespace, start_provider):
    sber = start_provider("sber", tls=True)
    sber.reply = server = GigaChat()
    settings = {"authUrl": f"{sber.url}/oauth", "scope": "GIGACHAT_API_CORP"}
    ca = ca_in_config_map(namespace, sber.ca_pem)
    gigachat_route(namespace, sber, gigachat=settings, ca=ca).wait_healthy()
    sber.wait_requests(3)

    login, probe = sber.requests[:2]
    assert credentials(login) == {"authorization": "Basic aWQ6c2VjcmV0"}
    assert uuid.UUID(login.headers["rquid"]).version == 4
    assert login.headers["content-type"] == "application/x-www-form-urlencoded"
    assert parse_qs(login.body.decode()) == {"scope": ["GIGACHAT_API_CORP"]}
    assert credentials(probe) == {"authorization": "Bearer token-1"}
    assert probe.json["max_tokens"] == 16
    assert server.issued == 1


def test_gigachat_renews_a_token_before_it_expires(namespace, primary):
    primary.reply = server = GigaChat(lifetime=3)
    route = gigachat_route(namespace, primary).wait_healthy()
    eventually(lambda: server.issued >= 3)
    assert server.refused == 0
    assert route.events() == []


def test_gigachat_replaces_a_revoked_token_without_counting_a_failure(namespace, primary):
    primary.reply = server = GigaChat()
    route = gigachat_route(namespace, primary).wait_healthy()
    server.token = "revoked"
    eventually(lambda: server.issued == 2)
    consistently(lambda: route.provider("primary")["health"] == "Healthy", 1)
    assert route.events() == []


@pytest.mark.parametrize(
    ("reply", "health"),
    [
        (Reply(401, {"code": 6, "message": "credentials doesn't match db data"}), "Misconfigured"),
        (Reply(400, {"code": 7, "message": "scope from db not fully includes"}), "Misconfigured"),
        (Reply(503, "unavailable"), "Failing"),
        (Reply(200, {"no": "token"}), "Failing"),
    ],
    ids=["bad key", "bad scope", "outage", "garbage"],
)
def test_gigachat_login_failures_are_classified(namespace, primary, reply, health):
    primary.reply = reply
    route = gigachat_route(namespace, primary)
    route.wait_provider("primary", health=health, usable=False)
    assert {request.path for request in primary.requests} == {"/oauth"}
