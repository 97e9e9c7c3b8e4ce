import pytest

from harness.jobs import STORES, JobGateway, Sqlite, echo, quick_route
from harness.postgres import Postgres


def pytest_generate_tests(metafunc):
    """A test that names `store` among its own arguments runs on each. The others use SQLite."""
    code = metafunc.function.__code__
    if "store" in code.co_varnames[: code.co_argcount]:
        metafunc.parametrize("store", STORES, indirect=True)


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def private_postgres():
    """For a test that stops it."""
    with Postgres() as server:
        yield server


@pytest.fixture
def store(request, tmp_path):
    if getattr(request, "param", None) == "postgres":
        return request.getfixturevalue("postgres").new_database()
    return Sqlite(tmp_path / "data")


@pytest.fixture
def primary(primary):
    primary.reply = echo
    return primary


@pytest.fixture
def backup(backup):
    backup.reply = echo
    return backup


@pytest.fixture
def serve(run, tmp_path, store):
    """`serve(quick_route(...), secret_manifest(...))` runs a file of these on the test's store."""

    def start(*manifests, store=store, flags=()):
        flags = flags if isinstance(store, Sqlite) else [*flags, *store.flags]
        return JobGateway(run, tmp_path, manifests, flags)

    return start


@pytest.fixture
def auto(serve, primary):
    """`auto(**queue)` serves a route to `primary`."""
    return lambda **queue: serve(quick_route([primary.spec()], **queue))


@pytest.fixture
def manual(auto):
    """The same in mode `Manual`, so that its jobs wait until `resume()`."""
    return lambda **queue: auto(mode="Manual", **queue)
