"""`llmroute queue`, and backup and restore."""

import json
import subprocess

import pytest

from harness import BINARY
from harness.gateway import PROMPT, calls
from harness.jobs import Sqlite, accepted, quick_route, text_of
from harness.process import environment
from harness.replies import completion
from harness.wait import PATIENCE, eventually


def queue(*args, input="", succeeds=True, **variables):
    """Returns what it printed: its error, when it is meant to fail."""
    done = subprocess.run(
        [BINARY, "queue", *map(str, args)],
        env=environment(**variables),
        input=input,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert done.returncode in ([0] if succeeds else [1, 2]), done.stderr
    return done.stdout if succeeds else done.stderr


@pytest.fixture
def gateway(manual):
    return manual()


@pytest.fixture
def cli(gateway):
    def call(command, *args, route="support", **options):
        options = {"LLMROUTE_API_KEY": gateway.key, "USER": "ann"} | options
        return queue(command, route, *args, "--url", gateway.process.url("gateway"), **options)

    return call


def test_a_person_works_the_queue(gateway, cli, tmp_path):
    first, second, third = ids = [gateway.add(number) for number in range(3)]
    assert [line.split()[0] for line in cli("list").splitlines()[1:]] == ids
    assert f"{PROMPT} 1" in cli("show", second)

    assert f"{PROMPT} 0" in cli("claim")
    assert (gateway.job(first)["status"], gateway.job(first)["by"]) == ("claimed", "ann")
    cli("answer", first, "--text-file", "-", input="Two\nlines")
    assert text_of(gateway.job(first)) == "Two\nlines"

    cli("cancel", second)
    assert second in cli("list", "--status", "cancelled")
    assert json.loads(cli("requeue", second, "-o", "json"))["status"] == "queued"
    (tmp_path / "reply.json").write_text(json.dumps(completion("Filed")))
    cli("answer", second, "--response-file", tmp_path / "reply.json")
    assert text_of(json.loads(cli("show", second, "-o", "json"))) == "Filed"

    page = cli("list", "--after", first, "--limit", 1, route="default/support")
    assert [line.split()[0] for line in page.splitlines() if line.startswith("job_")] == [second]
    waiting = cli("export", "--status", "queued").splitlines()
    assert [json.loads(line)["id"] for line in waiting] == [third]


def test_a_prompt_cannot_drive_the_terminal(gateway, cli):
    id = gateway.add("7 \x1b[2J \x9b2J \x07")
    shown = cli("claim", id) + cli("show", id) + cli("list")
    assert PROMPT in shown
    assert not set(shown) & set("\x1b\x9b\x07")


def test_a_prompt_that_was_cut_inside_an_emoji_can_be_read(gateway, cli):
    body = {"model": "any", "messages": [{"role": "user", "content": "Thanks \ud83d"}]}
    job = json.dumps({"endpoint": "chat/completions", "body": body})
    id = accepted(gateway.post("jobs", content=job))
    assert "Thanks" in cli("claim")
    assert json.loads(cli("show", id, "-o", "json"))["request"] == body


def test_errors_name_their_cause(gateway, cli, tmp_path):
    id = gateway.add()
    cli("claim", id, "--by", "bob")
    for cause, args, options in [
        ("job_0", ["show", "job_0"], {}),
        ("bob", ["answer", id, "--text", "Mine"], {}),
        ("--text", ["answer", id], {}),
        ("absent.txt", ["answer", id, "--text-file", tmp_path / "absent.txt"], {}),
        ("JSON", ["answer", id, "--response-file", "-"], {"input": "Yes"}),
        ("key", ["list"], {"LLMROUTE_API_KEY": "wrong"}),
        ("billing", ["list"], {"route": "billing"}),
        ("line 1", ["import"], {"input": "Hello\n"}),
    ]:
        assert cause in cli(*args, succeeds=False, **options)
    assert gateway.job(id)["status"] == "claimed"


def test_exporting_a_mistyped_directory_is_not_an_empty_backup(tmp_path):
    assert "no queue.db" in queue("export", "--data-dir", tmp_path / "mistyped", succeeds=False)


def test_export_is_not_cut_short(gateway, cli):
    ids = [gateway.add(f"7 {'x' * 1_000_000}") for _ in range(6)]
    ids += [gateway.add() for _ in range(120)]
    assert [json.loads(line)["id"] for line in cli("export").splitlines()] == ids


def test_a_backup_taken_while_it_runs_restores_into_either_store(serve, primary, store, tmp_path):
    source = Sqlite(tmp_path / "data")
    routes = [quick_route([primary.spec()], "Manual", name) for name in ("support", "billing")]
    gateway = serve(*routes, store=source)
    pretty = json.dumps(
        {"model": "any", "messages": [{"role": "user", "content": f"{PROMPT} 7"}]}, indent=2
    )

    def repeat():
        headers = {"prefer": "respond-async", "idempotency-key": "k"}
        return gateway.post("chat/completions", content=pretty, headers=headers).json()["id"]

    waiting, answered, elsewhere = repeat(), gateway.add(), gateway.jobs("billing").add()
    gateway.act(answered, "answer", text="Done").raise_for_status()
    result = gateway.job(answered)
    backup = queue("export", *source.flags)
    assert len(backup.splitlines()) == 3

    gateway.process.kill()
    for file in source.file.parent.glob("queue.db*"):
        file.unlink()
    for _ in range(2):
        queue("import", *store.flags, input=backup)
    gateway = serve(*routes)
    assert (gateway.ids(), gateway.jobs("billing").ids()) == ([waiting, answered], [elsewhere])
    assert gateway.job(answered) == result
    assert repeat() == waiting
    gateway.wait_depth(1)
    gateway.resume()
    assert text_of(gateway.wait_job(waiting)) == "Re 7"
    eventually(lambda: len(calls(primary)) == 2)


def test_a_backup_from_a_newer_version_is_refused(gateway, cli):
    gateway.add()
    newer = json.loads(cli("export")) | {"id": "job_" + "0" * 32, "format": 999}
    assert "format" in cli("import", input=json.dumps(newer) + "\n", succeeds=False)
    assert len(gateway.ids()) == 1
