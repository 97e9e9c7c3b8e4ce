"""How stored jobs are run."""

import signal
from collections import Counter

import pytest

from harness.gateway import (
    CHAT,
    MESSAGES,
    PROMPT,
    calls,
    held,
    only_calls,
    route,
    served_by,
    wait_calls,
)
from harness.jobs import (
    ASYNC,
    DOWN,
    LEASE,
    Jobs,
    echo,
    quick_route,
    text_of,
    ticket_of,
    tickets,
)
from harness.replies import HANG, Reply, completion, openai_error
from harness.resources import secret_manifest
from harness.wait import PATIENCE, consistently, eventually

TOO_LARGE = openai_error(400, code="context_length_exceeded", type="invalid_request_error")


def test_oldest_first(manual, primary, store):
    gateway = manual(concurrency=1)
    ids = [gateway.add(number) for number in range(30)]
    gateway.resume()
    gateway.wait_job(ids[-1])
    assert tickets(primary) == [str(number) for number in range(30)]


def test_it_starts_gently_and_stops_at_its_concurrency(auto, primary, gate):
    primary.reply = DOWN
    gateway = auto(concurrency=8)
    gateway.wait_level(2)
    ids = [gateway.add() for _ in range(20)]
    primary.reply = only_calls(held(gate))
    first, *_, eighth = wait_calls(primary, 8)
    assert eighth.at - first.at > 1
    consistently(lambda: len(calls(primary)) == 8, 2)
    assert gateway.ids(status="running") == ids[:8]
    gate.set()
    gateway.wait_depth(0)


def test_jobs_use_the_chain(serve, primary, backup):
    primary.reply = DOWN
    gateway = serve(quick_route([primary.spec(), backup.spec("Anthropic")]))
    job = gateway.wait_job(gateway.add("7"))
    assert (job["provider"], text_of(job)) == ("backup", "Re 7")


def test_jobs_keep_to_the_bulkhead_and_leave_room_for_live_requests(serve, primary, gate):
    primary.reply = only_calls(held(gate), when=f"{PROMPT} job")
    gateway = serve(quick_route([primary.spec(limits={"maxConcurrent": 4})], concurrency=16))
    ids = [gateway.add(f"job-{number}") for number in range(12)]
    wait_calls(primary, 2)
    consistently(lambda: len(calls(primary)) < 4, 5)
    assert served_by(gateway.ask()) == "primary"
    gate.set()
    assert {gateway.wait_job(id)["attempts"] for id in ids} == {0}


@pytest.mark.parametrize(
    "limits", [{"maxConcurrent": 1}, {"tokensPerMinute": 3000}], ids=["slots", "tokens"]
)
def test_behind_a_limit_the_oldest_still_go_first(serve, primary, limits):
    def slow_and_costly(request):
        usage = {"prompt_tokens": 100, "completion_tokens": 0, "total_tokens": 100}
        return Reply(body=completion() | {"usage": usage}, delay=0.2)

    primary.reply = only_calls(slow_and_costly)
    provider = primary.spec(limits=limits, probe={"mode": "None"})
    gateway = serve(quick_route([provider], "Manual", concurrency=4))
    for number in range(200):
        gateway.add(f"{number} {'word ' * 60}")
    gateway.resume()
    eventually(lambda: len(calls(primary)) >= 36, timeout=120)
    order = [int(ticket) for ticket in tickets(primary)[:36]]
    assert max(order) < 36 + 2 * 4, order


def test_jobs_spend_the_budget_and_then_wait(serve, primary):
    def budget(tokens):
        provider = primary.spec(limits={"tokensPerDay": tokens}, probe={"mode": "None"})
        return quick_route([provider], concurrency=1)

    gateway = serve(budget(100))
    ids = [gateway.add() for _ in range(20)]
    gateway.wait_provider(health="OverBudget")
    consistently(lambda: len(calls(primary)) <= 10, 2)
    gateway.edit(budget(100_000))
    assert {gateway.wait_job(id)["attempts"] for id in ids} == {0}


@pytest.mark.parametrize(
    "fault",
    [DOWN, openai_error(429), openai_error(429, code="insufficient_quota"), openai_error(401)],
    ids=["503", "429", "quota", "bad-key"],
)
def test_outages_use_no_attempts(auto, primary, fault):
    def fall_at_the_first_job(request):
        if not ticket_of(request):
            return echo(request)
        primary.reply = fault
        return fault

    primary.reply = fall_at_the_first_job
    gateway = auto()
    id = gateway.add("7")
    # As many outages as a job has attempts.
    for _ in range(5):
        eventually(lambda: primary.reply is fault)
        gateway.wait_level(2)
        primary.reply = fall_at_the_first_job
    primary.reply = echo
    job = gateway.wait_job(id)
    assert (job["attempts"], text_of(job)) == (0, "Re 7")


def test_a_job_that_can_never_succeed_blocks_no_other(auto, primary, store):
    primary.reply = only_calls(openai_error(500), when="poison")
    gateway = auto(concurrency=1)
    poison, others = gateway.add("poison"), [gateway.add() for _ in range(5)]
    finished = [gateway.wait_job(id) for id in others]
    assert gateway.job(poison)["attempts"] < 5

    failed = gateway.wait_job(poison, "failed", timeout=120)
    assert (failed["attempts"], failed["responseStatus"]) == (5, 503)
    assert failed["response"]["error"]["message"]
    assert {job["attempts"] for job in finished} == {0}
    assert not gateway.process.logs(reason="BreakerOpened")

    primary.reply = echo
    assert gateway.act(poison, "requeue").json()["attempts"] == 0
    job = gateway.wait_job(poison)
    assert text_of(job) == "Re poison"
    assert "error" not in job


def with_broken_fallback(serve, primary, backup, open_too_long):
    backup.reply = openai_error(401)
    fallback = backup.spec(breaker={"openTooLong": open_too_long})
    gateway = serve(quick_route([primary.spec(), fallback]))
    eventually(lambda: not gateway.status()["providers"][1]["usable"])
    return gateway


def test_a_fallback_that_stays_broken_keeps_no_job_from_being_set_aside(serve, primary, backup):
    primary.reply = only_calls(openai_error(500))
    gateway = with_broken_fallback(serve, primary, backup, "1s")
    assert gateway.wait_job(gateway.add(), "failed", timeout=180)["attempts"] == 5


@pytest.mark.parametrize(
    ("fault", "open_too_long"),
    [(openai_error(500), "15m"), (TOO_LARGE, "1s")],
    ids=["briefly-out", "the-only-one-that-suits"],
)
def test_a_job_waits_for_a_fallback(serve, primary, backup, fault, open_too_long):
    primary.reply = only_calls(fault)
    gateway = with_broken_fallback(serve, primary, backup, open_too_long)
    id = gateway.add()
    eventually(lambda: "error" in gateway.job(id))
    consistently(lambda: gateway.job(id)["attempts"] == 0, 8)
    backup.reply = echo
    assert gateway.wait_job(id)["provider"] == "backup"


def test_many_jobs_that_can_never_succeed_block_no_other(manual, primary):
    primary.reply = only_calls(openai_error(500), when="poison")
    gateway = manual()
    for number in range(10):
        gateway.add(f"poison-{number}")
    good = gateway.add()
    gateway.resume()
    gateway.wait_job(good, timeout=90)


def test_a_refused_job_fails_at_once_and_no_key_is_stored(serve, primary, store):
    key = "zebra7Kq93TxLm2Vw8Rb"
    refusal = openai_error(400, f"Bad input from {key}.", type="invalid_request_error")
    primary.reply = only_calls(refusal)
    provider = primary.spec(apiKeySecretRef={"name": "keys", "key": "key"})
    gateway = serve(quick_route([provider]), secret_manifest("keys", {"key": key}))
    job = gateway.wait_job(gateway.add(), "failed")
    assert (job["responseStatus"], len(calls(primary))) == (400, 1)
    assert "Bad input" in job["response"]["error"]["message"]

    def is_stored(text):
        contents = "".join(store.contents()).lower()
        return text.lower() in contents or text.encode().hex() in contents

    assert is_stored(PROMPT)
    assert not is_stored(key)
    assert not is_stored(gateway.key)
    assert PROMPT not in gateway.process.output()


def test_a_job_too_large_for_the_fallback_waits_for_the_primary(serve, primary, backup):
    primary.reply, backup.reply = DOWN, only_calls(TOO_LARGE)
    gateway = serve(quick_route([primary.spec(), backup.spec()]))
    gateway.wait_level(1)
    id = gateway.add()
    wait_calls(backup)
    primary.reply = echo
    assert gateway.wait_job(id)["provider"] == "primary"


def test_a_job_that_the_fallback_cannot_honour_waits_for_the_primary(serve, primary, backup):
    primary.reply = DOWN
    gateway = serve(quick_route([primary.spec(), backup.spec("Anthropic")]))
    gateway.wait_level(1)
    id, other = gateway.add(n=2), gateway.add()
    gateway.wait_job(other)
    primary.reply = echo
    assert gateway.wait_job(id)["provider"] == "primary"


def test_a_job_waits_for_the_memory_to_translate_it(serve, primary, backup, gate):
    primary.reply = TOO_LARGE
    backup.script(held(gate, MESSAGES))
    chain = [primary.spec(), backup.spec("Anthropic")]
    gateway = serve(route(chain), flags=["--max-buffered-mib", 8])
    with gateway.dial(CHAT.request("a" * 2_000_000)):
        wait_calls(backup)
        turns = [{"role": role, "content": "a"} for role in ["user", "assistant"] * 4000 + ["user"]]
        id = gateway.add(messages=turns)
        eventually(lambda: gateway.job(id).get("error") == "gateway_busy")
        assert gateway.job(id)["attempts"] == 0
    assert gateway.wait_job(id, timeout=60)["provider"] == "backup"


def test_a_job_that_meets_the_deadline_is_tried_again(serve, primary):
    primary.reply = only_calls(HANG)
    manifest = quick_route([primary.spec()])
    manifest["spec"]["timeouts"] = {"deadline": "1s"}
    gateway = serve(manifest)
    id = gateway.add("7")
    eventually(lambda: calls(primary)[0].hung_up)
    primary.reply = echo
    assert text_of(gateway.wait_job(id)) == "Re 7"


def test_one_models_outage_holds_up_no_other_models_jobs(serve, primary, backup):
    primary.reply = DOWN
    providers = [primary.spec(forModels=["large"]), backup.spec(forModels=["small"])]
    gateway = serve(quick_route(providers))
    gateway.wait_level(2)
    assert served_by(gateway.ask(model="small")) == "backup"
    waiting = gateway.add(model="large")
    assert gateway.wait_job(gateway.add(model="small"))["provider"] == "backup"
    assert served_by(gateway.ask(model="small", headers=ASYNC)) == "backup"
    primary.reply = echo
    assert gateway.wait_job(waiting)["attempts"] == 0


@pytest.fixture
def postponed(serve, primary, backup, store):
    """A gateway whose model `large` is out, and a job for it that has a long wait ahead."""
    primary.reply = DOWN
    providers = [primary.spec(forModels=["large"]), backup.spec(forModels=["small"])]
    gateway = serve(quick_route(providers))
    gateway.wait_level(2)
    id = gateway.add("7", model="large")
    eventually(lambda: gateway.job(id).get("error") == "model_deferred")

    def prolong():
        store.sql("UPDATE llmroute_jobs SET due_at = 4000000000000 WHERE status = 'queued'")
        return gateway.job(id).get("dueAt", "").startswith("2096")

    eventually(prolong)
    return gateway, id


def test_a_person_can_take_the_oldest_job_while_it_is_postponed(postponed, store):
    gateway, id = postponed
    assert gateway.post("jobs/claim").json()["id"] == id
    assert gateway.post("jobs/claim").json()["error"]["code"] == "queue_empty"


def test_an_edit_that_gives_a_model_a_provider_ends_its_jobs_waits(postponed, primary, backup):
    gateway, id = postponed
    gateway.edit(quick_route([backup.spec(forModels=["large"]), primary.spec(forModels=["small"])]))
    assert gateway.wait_job(id)["provider"] == "backup"


def test_a_start_ends_the_waits_for_a_provider(postponed, serve, backup):
    gateway, id = postponed
    gateway.process.stop()
    assert text_of(serve(quick_route([backup.spec()])).wait_job(id)) == "Re 7"


def test_garbage_from_a_provider_is_no_result(auto, primary):
    primary.reply = only_calls(Reply(body="<html>Sign in</html>"))
    gateway = auto()
    id = gateway.add("7")
    eventually(lambda: gateway.job(id)["attempts"])
    primary.reply = echo
    assert text_of(gateway.wait_job(id)) == "Re 7"


def test_the_jobs_of_a_deleted_route_wait_for_its_return(manual, primary):
    gateway = manual()
    id = gateway.add("7")
    gateway.edit(quick_route([primary.spec()], name="billing"))
    consistently(lambda: not calls(primary), 2)
    gateway.edit(quick_route([primary.spec()]))
    eventually(gateway.is_accepted)
    assert text_of(gateway.wait_job(id)) == "Re 7"


@pytest.fixture
def replica(run, store):
    """`replica(gateway)` starts a second process on the same file and store."""

    def start(gateway):
        flags = {"--data-dir": gateway.data_dir} | dict([store.flags])
        key = gateway.key
        process = run("-f", gateway.file, *(word for flag in flags.items() for word in flag))
        return Jobs.of(f"{process.url('gateway')}/routes/default/support/v1", key)

    return start


def test_two_processes_share_the_work_and_repeat_none(manual, replica, primary, store):
    gateway = manual()
    clients = [Jobs(gateway.variables), replica(gateway)]
    ids = [clients[number % 2].add(number, key=f"k{number}") for number in range(200)]
    assert clients[1].add(0, key="k0") == ids[0]
    for client in clients:
        client.wait_depth(200)
    primary.reply = lambda request: echo(request, delay=0.05)
    gateway.resume()
    for client in clients:
        client.wait_depth(0)
    assert Counter(tickets(primary)) == Counter(map(str, range(200)))
    assert [text_of(job) for job in clients[0].export()] == [f"Re {n}" for n in range(200)]


def test_a_job_that_outlasts_its_lease_keeps_its_worker(auto, replica, primary, store, gate):
    primary.reply = only_calls(held(gate))
    gateway = auto()
    id = gateway.add()
    wait_calls(primary)
    other = replica(gateway)
    consistently(lambda: len(calls(primary)) == 1, LEASE + 3)
    gate.set()
    assert text_of(other.wait_job(id)) == "held"


def test_stops_and_an_unreadable_record_lose_nothing(manual, primary, store):
    doubled = []

    def hang(request):
        if any(not call.hung_up and call is not request for call in calls_of(ticket_of(request))):
            doubled.append(ticket_of(request))
        return HANG

    def calls_of(ticket):
        return [call for call in calls(primary) if ticket_of(call) == ticket]

    gateway = manual(concurrency=4)
    unreadable, *ids = [gateway.add(number) for number in range(20)]
    store.sql(f"UPDATE llmroute_requests SET body = '{{\"mod' WHERE id = '{unreadable}'")
    primary.reply = only_calls(hang)
    gateway.resume()

    wait_calls(primary, 4)
    assert gateway.process.stop(signal.SIGTERM) == 0
    assert store.sql("SELECT count(*) FROM llmroute_jobs WHERE status = 'running'") == "0"
    gateway.start()
    wait_calls(primary, 8)
    gateway.process.kill()
    primary.reply = echo
    gateway.start()

    for number, id in enumerate(ids, 1):
        assert text_of(gateway.wait_job(id, timeout=LEASE + PATIENCE)) == f"Re {number}"
    assert gateway.job(unreadable)["error"] == "unreadable_job"
    assert [job["status"] for job in gateway.export()] == ["failed"] + ["succeeded"] * 19
    assert len(calls(primary)) == 19 + 8, "only the calls that were cut are repeated"
    assert not doubled
