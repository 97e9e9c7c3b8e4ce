import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.gateway import CHAT, route, says


@pytest.fixture
def primary(primary):
    primary.reply = says("from primary")
    return primary


@pytest.fixture
def backup(backup):
    backup.reply = says("from backup")
    return backup


@pytest.fixture
def pair(serve, primary, backup):
    """`pair(api, **spec)` serves a route to `primary` and `backup`, which both speak that API."""

    def start(api=CHAT, limits=None, **spec):
        first = primary.spec(api.type, limits=limits or {})
        return serve(route([first, backup.spec(api.type)], **spec))

    return start


@pytest.fixture
def background():
    """`background(function, ...)` returns its future."""
    pool = ThreadPoolExecutor(32)
    yield pool.submit
    pool.shutdown(wait=False, cancel_futures=True)


@pytest.fixture
def sdk(monkeypatch):
    """`sdk(client, "openai")` is that vendor's SDK, configured by the client's variables alone."""

    def configure(client, vendor):
        for name in list(os.environ):
            if name.startswith(("OPENAI_", "ANTHROPIC_")) or name.upper().endswith("_PROXY"):
                monkeypatch.delenv(name)
        # Without its base URL, the SDK would call the vendor.
        assert client.variables[f"{vendor.upper()}_BASE_URL"].startswith("http://127.0.0.1:")
        for name, value in client.variables.items():
            monkeypatch.setenv(name, value)
        # Imported late, because each takes seconds and most tests need neither.
        if vendor == "openai":
            from openai import OpenAI

            return OpenAI()
        from anthropic import Anthropic

        return Anthropic()

    return configure
