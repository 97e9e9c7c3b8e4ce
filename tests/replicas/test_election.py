"""Who leads, and that a change of leader repeats nothing and loses nothing."""

import signal
from datetime import datetime

import pytest

from alerts.receivers import Receiver
from harness.gateway import CHAT, held, served_by
from harness.wait import consistently, eventually
from replicas.support import DOWN, LEASE_SECONDS, NO_PROBES, OUTAGE, RECOVERY, lease_of, settled

AT_ONCE = {"consecutiveFailures": 1}


@pytest.fixture
def hook(namespace):
    receiver = Receiver("hook", "webhook")
    namespace.apply(receiver.secret())
    yield receiver
    receiver.stop()


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=lambda how: how.name)
def test_an_outage_is_told_once_across_a_change_of_leader(
    namespace, start_fleet, primary, backup, hook, how
):
    leader, *others = start_fleet("abc")
    route = namespace.quick_route([primary.spec(), backup.spec()], alerts=[hook.spec()])
    route.wait_healthy()
    clients = [replica.client(route) for replica in others]
    primary.reply = DOWN
    since = route.wait(level=1)["since"]
    hook.wait(1)

    before = lease_of(namespace)["spec"]
    leader.stop(how)
    assert [served_by(client.ask()) for client in clients] == ["backup"] * 2
    successor = settled(*others)
    after = lease_of(namespace)["spec"]
    assert after["holderIdentity"].startswith(f"{successor.name}_")
    assert after["leaseTransitions"] == before["leaseTransitions"] + 1
    gap = datetime.fromisoformat(after["acquireTime"]) - datetime.fromisoformat(before["renewTime"])
    waited_for_expiry = gap.total_seconds() >= LEASE_SECONDS
    assert waited_for_expiry == (how == signal.SIGKILL)
    backup.wait_requests(3)
    assert route.wait(level=1)["since"] == since

    primary.heal()
    route.wait_event("RouteNormal")
    for client in clients:
        client.wait_level(0)
    consistently(lambda: route.reasons() == OUTAGE + RECOVERY, 2)
    assert [event["reportingInstance"] for event in route.events()] == (
        [leader.name] * len(OUTAGE) + [successor.name] * len(RECOVERY)
    )
    eventually(lambda: len(hook.alerts()) >= 2, timeout=90)
    assert hook.story() == [("FallbackActive", "firing"), ("RouteNormal", "resolved")]


def test_a_leader_hands_over_before_it_has_drained(namespace, start_fleet, primary, gate):
    leader, follower = start_fleet("ab")
    route = namespace.route([primary.spec()], probe=NO_PROBES)
    primary.script(held(gate))
    stream = leader.client(route).begin()
    leader.popen.terminate()
    eventually(lambda: follower.leads)
    assert leader.admin("/readyz").status_code == 503

    gate.set()
    assert stream.read().decode() == "".join(CHAT.stream("one", "two"))
    assert leader.popen.wait(30) == 0
    client = follower.client(route)
    eventually(lambda: client.provider()["window"]["calls"] == 1)


def test_a_leader_that_is_saving_its_totals_still_writes_what_happens(
    namespace, start_fleet, primary, backup, gate
):
    leader, follower = start_fleet("ab")
    counted = namespace.route([backup.spec()], name="counted", probe=NO_PROBES, sla={})
    backup.script(held(gate))
    stream = leader.client(counted).begin()
    route = namespace.quick_route([primary.spec(), backup.spec()], breaker=AT_ONCE).wait_healthy()
    leader.api.hanging = "/counted/status"
    leader.popen.terminate()
    eventually(lambda: leader.logs(message="draining"))
    primary.reply = DOWN
    eventually(lambda: follower.leads)
    gate.set()
    stream.read()
    route.wait(level=1)
    told = [(event["reason"], event["reportingInstance"]) for event in route.events()]
    assert told == [(reason, leader.name) for reason in OUTAGE]


def test_an_outage_that_begins_as_the_last_totals_are_saved_is_told_by_the_next_leader(
    namespace, start_fleet, primary, backup, hook
):
    [leader] = start_fleet("a")
    providers = [primary.spec(), backup.spec()]
    route = namespace.quick_route(providers, breaker=AT_ONCE, sla={}, alerts=[hook.spec()])
    route.wait_healthy()
    leader.api.cut()
    leader.popen.terminate()
    eventually(lambda: leader.logs(message="cannot write status or Events; retrying"))
    primary.reply = DOWN
    eventually(lambda: leader.logs(reason="FallbackActive"))
    leader.api.mend()
    assert leader.popen.wait(30) == 0

    start_fleet("a")
    hook.wait(1)
    assert hook.story() == [("FallbackActive", "firing")]
    eventually(lambda: route.reasons() == OUTAGE)


def test_a_change_of_state_does_not_wait_behind_a_new_leaders_refreshes(
    namespace, start_fleet, primary
):
    leader, follower = start_fleet("ab", "--no-gateway")
    names = [*(f"idle-{number}" for number in range(80)), "support"]
    routes = [namespace.route([primary.spec()], name=name, probe=NO_PROBES) for name in names]
    for route in routes:
        route.wait(level=0)
    # With every writer on them, these would take a minute to time out.
    follower.api.hanging = r"/idle-\d+/status"
    leader.stop()
    settled(follower)
    routes[-1].annotate("llmroute.dev/mode", "Stop")
    routes[-1].wait(level=4)


def test_a_leader_that_cannot_renew_stops_writing_before_the_next_starts(
    namespace, start_fleet, primary, backup
):
    old, new = start_fleet("ab")
    route = namespace.route([primary.spec()], probe=NO_PROBES)
    clients = [replica.client(route) for replica in (old, new)]
    # Reads hang too, so it cannot even learn that it has been replaced.
    old.api.hanging = "/leases/"
    route.edit(providers=[backup.spec()])
    for client in clients:
        eventually(lambda client=client: served_by(client.ask()) == "backup")

    def edit():
        """Gives whoever thinks that it leads a status to write."""
        generation = route.get()["metadata"]["generation"]
        return route.edit(retry={"maxBackoff": f"{generation + 10}s"})["metadata"]["generation"]

    eventually(lambda: edit() and len(new.api.writes()) >= 10, timeout=60)
    assert max(old.api.writes()) < min(new.api.writes())

    old.api.mend()
    assert settled(old, new) is new
    route.edit(providers=[primary.spec()])
    route.wait(observedGeneration=edit(), activeProvider="primary")
    for client in clients:
        eventually(lambda client=client: served_by(client.ask()) == "primary")
    assert max(old.api.writes()) < min(new.api.writes())


def test_a_deleted_lease_is_made_again(namespace, start_fleet, primary):
    replicas = start_fleet("ab")
    route = namespace.route([primary.spec()], probe=NO_PROBES)
    namespace.kubectl("delete", "lease", "llmroute")
    eventually(lambda: namespace.kubectl("get", "leases", "--output=name"))
    eventually(lambda: len(lease_of(namespace)["metadata"]["annotations"]) == 3)
    leader = settled(*replicas)
    [follower] = set(replicas) - {leader}
    served_by(follower.client(route).ask())
    client = leader.client(route)
    eventually(lambda: client.provider()["window"]["calls"] == 1)
