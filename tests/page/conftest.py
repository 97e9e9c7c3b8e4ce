import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from harness.gateway import route
from harness.wait import PATIENCE

expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "these tests need chromium on PATH"
    flags = [
        "--disable-gpu",
        "--disable-quic",
        "--no-proxy-server",
        # Browsers trust loopback addresses more than the names that a real gateway has.
        "--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def visit(browser):
    """`visit(client, name="Ann")` is a new person's tab, signed in to that client's route."""
    contexts, complaints = [], []

    def start(client, name="Ann", host="127.0.0.1", **options):
        contexts.append(browser.new_context(**options))
        tab = contexts[-1].new_page()
        tab.on("pageerror", lambda error: complaints.append(error))
        tab.on("console", lambda it: "Content Security" in it.text and complaints.append(it.text))
        tab.goto(client.url.removesuffix("v1").replace("127.0.0.1", host))
        tab.get_by_label("The route's key").fill(client.key)
        tab.get_by_label("Your name").fill(name)
        tab.get_by_role("button", name="Sign in").click()
        tab.wait_for_load_state()
        return tab

    yield start
    for context in contexts:
        context.close()
    assert not complaints


@pytest.fixture
def manifest(primary, backup):
    """`manifest(**spec)` is a route that notices a fault, and a recovery, within seconds."""
    quick = {
        "probe": {"interval": "300ms"},
        "breaker": {"consecutiveFailures": 2, "openDuration": "1s", "halfOpenRequests": 2},
    }
    return lambda **spec: route([primary.spec(), backup.spec()], **quick | spec)


@pytest.fixture
def manual(serve, manifest):
    """A gateway whose route is in manual mode."""
    return serve(manifest(mode="Manual"))


@pytest.fixture
def submit(manual):
    """`submit("text")` stores a job, and returns a function that reads it."""

    def store(prompt, endpoint="chat/completions", **body):
        body = {"model": "any"} | (body or {"messages": [{"role": "user", "content": prompt}]})
        job = manual.post("jobs", json={"endpoint": endpoint, "body": body}).raise_for_status()
        return lambda: manual.get(f"jobs/{job.json()['id']}").json()

    return store
