"""Alerts arrive, once, whatever else goes wrong."""

import json
import signal

import pytest

from alerts.receivers import CREDENTIAL, secrets, specs
from alerts.support import DOWN, probed_route
from harness.gateway import route
from harness.replies import HANG, RESET, Reply
from harness.resources import secret_manifest
from harness.wait import eventually


def test_a_delivery_is_retried_unchanged_and_no_sooner_than_asked(serve, primary, start_receiver):
    hook, pager = start_receiver("hook"), start_receiver("pager", "pagerDuty")
    slack, telegram = start_receiver("slack", "slack"), start_receiver("telegram", "telegram")
    hook.script(Reply(503))
    pager.script(Reply(body=RESET))
    slack.script(Reply(429, headers={"retry-after": "2"}))
    telegram.script(Reply(429, {"ok": False, "parameters": {"retry_after": 2}}))
    everyone = hook, pager, slack, telegram
    gateway = serve(
        route([primary.spec()], mode="Stop", alerts=specs(*everyone)), *secrets(*everyone)
    )
    for receiver in everyone:
        receiver.wait(2)
    assert gateway.process.stop() == 0

    for receiver in everyone:
        first, second = receiver.requests
        assert first.body == second.body
        assert second.at - first.at >= (2 if receiver in (slack, telegram) else 1)
    assert gateway.process.logs(reason="AlertUndelivered") == []


def test_failing_receivers_delay_nobody_and_are_reported_without_their_credentials(
    namespace, operator, primary, start_receiver
):
    silent, gone = start_receiver("silent", "slack"), start_receiver("gone", "telegram")
    revoked = start_receiver("revoked", "slack", reasons=["AlertUndelivered"])
    garbled = start_receiver("garbled")
    hook = start_receiver("hook", reasons=["AlertUndelivered"])
    silent.reply = HANG
    gone.stop()
    revoked.reply = Reply(403, {"error": {"message": f"{revoked.credential} is revoked"}})
    for secret in secrets(silent, gone, revoked, hook):
        namespace.apply(secret)
    namespace.apply(secret_manifest("garbled", {"key": f"htp:/{CREDENTIAL}"}))
    # A route each, as one route's reports are summed up for 30 s after the first.
    failing = gone, revoked, garbled
    routes = [
        namespace.route([primary.spec()], it.name, alerts=specs(silent, it, hook)) for it in failing
    ]
    for each in routes:
        each.wait_healthy().edit(mode="Stop")

    hook.wait_text("level 4")
    assert not silent.wait(1)[0].hung_up, "the webhook was told only after the other timed out"
    for receiver, each in zip(failing, routes, strict=True):
        note = each.wait_event("AlertUndelivered")["note"]
        assert f" {receiver.name}: " in note
        hook.wait_text(note)
    assert sum("level 4" in text for text in revoked.texts()) == 1, "a 403 is final"

    published = [[each.get()["status"], each.events()] for each in routes]
    visible = [json.dumps(published), operator.output(), operator.admin("/metrics").text]
    assert CREDENTIAL not in "".join(visible + hook.texts())


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=["term", "kill"])
def test_a_restart_repeats_nothing_and_remembers_who_awaits_the_recovery(
    serve, primary, backup, hook, start_receiver, how
):
    operator = start_receiver("operator", minLevel=2)
    backup.reply = primary.reply = DOWN
    both = hook, operator
    gateway = serve(probed_route(primary, backup, alerts=specs(*both)), *secrets(*both))
    operator.wait_text("level 2")
    hook.wait_text("level 2")
    backup.heal()
    for receiver in both:
        receiver.wait_text("has improved to level 1")
    heard = hook.story()
    saved = gateway.data_dir / "default/support.status.json"
    eventually(lambda: json.loads(saved.read_text())["level"] == 1)

    gateway.process.stop(how)
    gateway.start()
    primary.wait_requests(2)
    primary.heal()
    for receiver in both:
        receiver.wait_text("has recovered")
    assert hook.story() == [*heard, ("RouteNormal", "resolved")]
    assert hook.alerts()[-1]["changes"] == 1
    assert operator.story() == [
        ("AllProvidersDown", "firing"),
        ("FallbackActive", "resolved"),
        ("RouteNormal", "resolved"),
    ]


def test_routes_that_fail_together_share_a_message_but_not_an_incident(
    serve, primary, hook, start_receiver
):
    everyone = hook, start_receiver("sms", "twilio"), start_receiver("pager", "pagerDuty")
    _, sms, pager = everyone
    names = [f"route-{number}" for number in range(30)]
    routes = [probed_route(primary, name=name, alerts=specs(*everyone)) for name in names]
    gateway = serve(*routes, *secrets(*everyone))
    primary.reply = DOWN
    eventually(lambda: len(hook.alerts()) >= len(names))
    pager.wait(len(names))
    assert gateway.process.stop() == 0

    assert sorted(alert["route"] for alert in hook.alerts()) == sorted(names)
    assert len({request.json["dedup_key"] for request in pager.requests}) == len(names)
    assert len(hook.requests) <= 3 and len(sms.requests) <= 3
    assert any(text.endswith(" more.") for text in sms.texts())
    assert all(len(text) <= 1600 for text in sms.texts())


def test_a_refused_incident_is_reported_on_its_own_route_alone(serve, primary, start_receiver):
    pager = start_receiver("pager", "pagerDuty")
    pager.reply = lambda request: Reply(400 if "refused" in request.json["dedup_key"] else 202)
    names = ["support", "refused", "billing"]
    routes = [route([primary.spec()], name, mode="Stop", alerts=specs(pager)) for name in names]
    gateway = serve(*routes, pager.secret())
    pager.wait(3)
    eventually(lambda: gateway.process.logs(reason="AlertUndelivered"))
    assert gateway.process.stop() == 0
    reports = gateway.process.logs(reason="AlertUndelivered")
    assert [report["route"] for report in reports] == ["default/refused"]


def test_a_flapping_route_is_summed_up_until_it_gets_worse(namespace, operator, primary, hook):
    def go_through(*modes):
        for mode in modes:
            flapping.edit(mode=mode)
            flapping.wait(level={"Auto": 0, "Manual": 3, "Stop": 4}[mode])

    namespace.apply(hook.secret())
    flapping = namespace.route([primary.spec()], alerts=specs(hook)).wait_healthy()
    flapping.wait_condition("Degraded", False)
    go_through("Manual")
    hook.wait(1)
    go_through("Auto")
    hook.wait(2)
    go_through("Manual", "Auto", "Manual", "Auto", "Manual", "Stop")
    hook.wait_text("level 4")
    assert [(it["level"], it["changes"]) for it in hook.alerts()] == [(3, 1), (0, 1), (4, 6)]

    go_through("Manual")
    hook.wait(4)
    go_through("Auto")
    assert operator.stop() == 0
    assert hook.story()[-1] == ("RouteNormal", "resolved"), "what was held back leaves at the end"


def test_a_missing_secret_is_reported_at_once_and_its_receiver_catches_up(serve, primary, hook):
    stopped = route([primary.spec()], mode="Stop", alerts=specs(hook))
    gateway = serve(stopped)
    (report,) = eventually(lambda: gateway.process.logs(reason="AlertUndelivered"))
    assert "No alert can reach hook" in report["message"]

    gateway.edit(stopped, hook.secret())
    assert [problem["reason"] for problem in gateway.status()["problems"]] == ["RouteStopped"]
    hook.wait_text("level 4")


def test_deleting_a_route_resolves_its_incident(serve, primary, start_receiver):
    pager = start_receiver("pager", "pagerDuty")
    other = route([primary.spec()], "other")
    stopped = route([primary.spec()], mode="Stop", alerts=specs(pager))
    gateway = serve(stopped, other, pager.secret())
    pager.wait(1)
    gateway.edit(other, pager.secret())
    trigger, resolve = (request.json for request in pager.wait(2))
    assert (resolve["event_action"], resolve["dedup_key"]) == ("resolve", trigger["dedup_key"])


def test_two_receivers_at_one_address_count_as_the_keener_one(serve, primary, hook):
    def in_mode(mode):
        alerts = [hook.spec(), hook.spec() | {"name": "everyone", "minLevel": 4}]
        return route([primary.spec()], mode=mode, alerts=alerts), hook.secret()

    gateway = serve(*in_mode("Stop"))
    hook.wait(1)
    gateway.edit(*in_mode("Manual"))
    hook.wait(2)
    assert [(it["level"], it["status"], it["changes"]) for it in hook.alerts()] == [
        (4, "firing", 1),
        (3, "firing", 1),
    ]
