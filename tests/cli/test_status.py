"""`kubectl llmroute status`, on a real API server."""

import fcntl
import json
import os
import pty
import re
import select
import struct
import subprocess
import termios
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest

from harness import BINARY
from harness.gateway import connect
from harness.process import Process, llmroute
from harness.replies import openai_error
from harness.resources import Namespace
from harness.wait import eventually

STATUS = "kubectl llmroute status -n $NS"
CONTROLS = "\x1b]0;title\x07\x1b[2J\x9b31m\u202e\r\n"


def ago(**length):
    return (datetime.now(UTC) - timedelta(**length)).strftime("%Y-%m-%dT%H:%M:%SZ")


def rows(text):
    return [re.split(r" {3,}", line.strip()) for line in text.splitlines()]


def commands(sh, flags=""):
    steps = json.loads(sh(f"{STATUS} support -o json {flags}"))["nextSteps"]
    return [step["command"] for step in steps if "command" in step]


@contextmanager
def terminal(sh, *args, lines=50, **variables):
    """Runs llmroute on a terminal, and gives a function that returns all its output so far."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", lines, 200, 0, 0))
    environment = sh.environment | {"TERM": "xterm"} | variables
    command = [BINARY, *args, "-n", environment["NS"]]
    process = subprocess.Popen(command, env=environment, stdout=theirs)
    seen = bytearray()

    def output():
        while select.select([ours], [], [], 0.2)[0]:
            seen.extend(os.read(ours, 65536))
        return seen.decode()

    try:
        yield output
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)


def test_a_healthy_route_needs_nothing(sh, route):
    text = sh(f"{STATUS} support")
    assert text.startswith(f"{route.namespace.name}/support: Working normally (level 0, Normal)")
    assert "What to do" not in text
    assert re.search(r"Error budget +100% left", text)
    assert "Down for 0s of the 43m12s that 99.9% allows." in text


def test_an_outage_says_what_since_when_at_what_cost_and_what_to_do(
    sh, operator, namespace, primary, backup
):
    def price(dollars):
        return {"inputPerMillion": dollars, "outputPerMillion": dollars}

    route = namespace.quick_route([primary.spec(price=price(1)), backup.spec(price=price(3))])
    client = connect(route.wait_healthy(), operator)
    primary.reply = openai_error(503, "Back soon.")
    since = route.wait(level=1)["since"]
    client.ask().raise_for_status()
    route.edit(retry={"maxAttempts": 4})  # Any edit has status written at once.
    route.wait(observedGeneration=2)

    text = sh(f"{STATUS} support")
    assert "Working on a fallback (level 1, Fallback)" in text
    assert f"since {since[11:19]} UTC" in text
    assert "Back soon." in text
    assert "Fallbacks answered 1 of 1 requests" in text
    assert "Cost +200%" in text
    starts = [row[:5] for row in rows(text)]
    assert ["primary", "test-model", "Failing", "Open", "Failing"] in starts
    assert ["backup", "test-model", "Serving", "Closed", "Healthy"] in starts
    history = [row[2] for row in rows(text.partition("History, newest first\n")[2])]
    assert history == [entry["reason"] for entry in reversed(route.status()["history"])]
    assert f"kubectl llmroute status support --watch -n {namespace.name}" in text


def test_suggested_commands_work_as_printed(sh, route):
    sh("kubectl llmroute drill support -n $NS --provider primary --no-wait")
    route.wait(level=1)
    sh("kubectl llmroute mode support stop -n $NS")
    sh('cp "$KUBECONFIG" "$HOME/my config"')
    suggested = commands(sh, '--kubeconfig "$HOME/my config"')
    assert len(suggested) == 2
    for command in suggested:
        sh(f"KUBECONFIG=/dev/null {command}")
    route.wait(level=0)


def test_a_bad_key_points_at_its_secret(sh, operator, namespace, primary):
    primary.reply = openai_error(401, "Incorrect API key.", "invalid_api_key")
    key = namespace.secret("sk-quokka", name="llm-keys")
    namespace.quick_route([primary.spec(apiKeySecretRef=key)]).wait(level=2)
    assert f"kubectl edit secret llm-keys -n {namespace.name}" in commands(sh)
    assert "sk-quokka" not in sh(f"{STATUS} support")


def test_the_overview_puts_the_worst_first(sh, namespace, stored):
    assert sh(STATUS) == f"No routes found in namespace {namespace.name}.\n"
    stored("alpha", activeProvider="primary", since=ago(hours=3, seconds=1))
    stored("omega", level=2, state="Unavailable", queue={"depth": 7}, message="x" * 300)
    header, first, second = rows(sh(STATUS))
    assert header == ["NAME", "LEVEL", "FOR", "ACTIVE", "QUEUE", "BUDGET", "PROBLEM"]
    assert [*first[:2], *first[3:]] == ["omega", "2 Unavailable", "-", "7", "-", "x" * 100 + "…"]
    assert second == ["alpha", "0 Normal", "3h", "primary", "0", "-", "-"]


def test_all_namespaces_and_labels(sh, namespace, primary):
    other = Namespace(namespace.cluster)
    for place in [namespace, other]:
        place.route([primary.spec()], "unlabelled")
        place.route([primary.spec()])
        place.kubectl("label", "llmr/support", f"team={namespace.name}")
    listed = [row[:2] for row in rows(sh("kubectl llmroute status -A -l team=$NS"))[1:]]
    assert listed == sorted([place.name, "support"] for place in [namespace, other])
    assert f"{other.name}/support" in sh(f"{STATUS} {other.name}/support")


def test_json_holds_the_stored_status(sh, stored):
    route = stored(asOf=ago(seconds=1))
    one = json.loads(sh(f"{STATUS} support -o json"))
    assert one["status"] == route.status()
    assert (one["name"], one["mode"], one["stale"], one["warnings"]) == (
        "support",
        "Auto",
        False,
        [],
    )
    assert json.loads(sh(f"{STATUS} -o json")) == {"routes": [one]}


@pytest.mark.parametrize(
    ("minutes", "degraded", "stale"),
    [(6, False, False), (8, False, True), (2, True, False), (4, True, True)],
)
def test_a_silent_operator_is_pointed_out(sh, stored, minutes, degraded, stale):
    problems = [{"reason": "FallbackUnavailable", "since": ago(hours=1)}] if degraded else []
    stored(asOf=ago(minutes=minutes), problems=problems)
    assert sh(f"{STATUS} support").startswith("! Stale") == stale
    assert rows(sh(STATUS))[1][1] == ("0 Normal?" if stale else "0 Normal")
    assert any("get pods" in command for command in commands(sh)) == stale


def test_a_spec_that_no_operator_has_seen(sh, namespace, primary, start_operator):
    route = namespace.quick_route([primary.spec()])
    assert sh(f"{STATUS} support").startswith("! No operator has seen this route yet.")
    operator = start_operator()
    route.wait_healthy()
    assert route.status()["asOf"]
    assert "!" not in sh(f"{STATUS} support")
    operator.stop()
    route.edit(mode="Stop")
    assert "has not seen generation 2; this is the status of 1" in sh(STATUS)


def test_what_cannot_be_decoded_hides_nothing_else(sh, stored):
    entry = {"time": ago(hours=1), "reason": "FromTheFuture", "level": 1, "message": "?"}
    stored("newer", level=1, state="Fallback", history=[entry])
    case = {"name": "a", "prompt": "Hi", "expect": {"matches": "("}}
    broken = stored("broken", observedGeneration=2)
    broken.edit(checks={"cases": [case]})
    stored("fine")
    listed = {row[0]: row for row in rows(sh(STATUS))}
    assert listed["newer"][1] == "1 Fallback"
    assert "status.history" in listed["newer"][-1]
    assert "spec.checks.cases[0].expect.matches" in listed["broken"][-1]
    assert listed["fine"][-1] == "-"
    assert "Stop" in sh("kubectl llmroute mode broken stop --no-wait -n $NS")
    drill = "kubectl llmroute drill --provider primary --force --no-wait -n $NS"
    assert "primary is out" in sh(f"{drill} newer")
    assert "spec cannot be read" in sh.error(f"{drill} broken")


@pytest.mark.parametrize("args", ["", "support", "support -o json"])
def test_remote_text_stays_text(sh, stored, args):
    text, now = f"before{CONTROLS}after", ago(seconds=1)
    stored(
        message=text,
        activeProvider=text,
        providers=[{"name": text, "message": text, "checks": {"failed": [{"name": text}]}}],
        dependencies=[{"name": text, "message": text}],
        queue={"storeProblem": text},
        sla={"warning": text},
        problems=[{"reason": "QuotaExhausted", "subject": text, "since": now}],
        history=[{"time": now, "reason": "QuotaExhausted", "level": 1, "message": text}],
    )
    with terminal(sh, "status", *args.split()) as output:
        eventually(lambda: "after" in output())
        without_colours = re.sub(r"\x1b\[\d+m|\r\n", "", output())
    assert not set(without_colours) & set("\x1b\x07\x9b\u202e\r")
    assert not re.search(r"^after", sh(f"{STATUS} {args}"), re.MULTILINE)


def test_colour_is_for_terminals_that_want_it(sh, stored):
    stored()
    assert "\x1b" not in sh(STATUS)
    with terminal(sh, "status") as output:
        assert "\x1b[32m0 Normal" in eventually(output)
    with terminal(sh, "status", NO_COLOR="1") as output:
        assert "\x1b" not in eventually(output)


def test_watch_follows_an_outage_and_a_deletion(spawn, namespace, route, primary):
    args = ["status", "support", "--watch", "-n", namespace.name]
    watch = spawn(Process, args, KUBECONFIG=namespace.cluster.kubeconfig)
    watch.wait_until(lambda: "Working normally" in watch.output())
    primary.stop()
    watch.wait_until(lambda: "Working on a fallback" in watch.output())
    route.delete()
    watch.wait_until(lambda: "has been deleted" in watch.output())


def test_watch_shows_a_burst_of_changes_to_a_long_list_together(spawn, namespace, stored):
    routes = [stored(f"route-{number}") for number in range(200)]
    args = ["status", "--watch", "-n", namespace.name]
    watch = spawn(Process, args, KUBECONFIG=namespace.cluster.kubeconfig)
    watch.wait_until(lambda: "route-199" in watch.output())
    for route in routes:
        namespace.cluster.patch(f"{route.path}/status", {"status": {"message": "Changed."}})
    watch.wait_until(lambda: watch.output().rpartition("--- ")[2].count("Changed.") == len(routes))
    assert watch.output().count("--- ") < len(routes)


def test_watch_on_a_short_terminal_keeps_the_summary(sh, route):
    with terminal(sh, "status", "support", "--watch", lines=6) as output:
        eventually(lambda: output().count("\x1b[H\x1b[J") >= 3)
        screen = output().split("\x1b[H\x1b[J")[1]
    assert "Working normally" in screen
    assert screen.count("\n") == 5


def test_watch_says_when_the_api_server_is_away(spawn, private_cluster, primary):
    config = {"KUBECONFIG": private_cluster.kubeconfig}
    assert "llmroute is not installed" in llmroute("status", **config).stderr
    namespace = Namespace(private_cluster.install_crd())
    namespace.route([primary.spec()])
    watch = spawn(Process, ["status", "-A", "-w"], **config)

    def is_broken():
        latest = watch.output().rpartition("--- ")[2]
        assert "support" in latest
        return "The watch is broken" in latest

    watch.wait_until(lambda: not is_broken())
    private_cluster.stop()
    watch.wait_until(is_broken)
    private_cluster.start()
    watch.wait_until(lambda: not is_broken())


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ("sales", '"sales" not found'),
        ("sales --watch", '"sales" not found'),
        ("a/b/c", "NAME or NAMESPACE/NAME"),
        ("sales -A", "cannot be used with"),
        ("--as nobody", 'User "nobody" cannot list'),
        ("--context nowhere", "nowhere"),
    ],
)
def test_a_mistake_is_named(sh, args, cause):
    assert cause in sh.error(f"{STATUS} {args}")
