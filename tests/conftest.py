"""Fixtures. Each test has its own namespace, processes and providers, so any may run together."""

import itertools
import os
import shutil
import tempfile
import threading

import pytest

pytest.register_assert_rewrite("harness")

from harness.cluster import Cluster  # noqa: E402
from harness.gateway import Gateway  # noqa: E402
from harness.process import Mock, Operator  # noqa: E402
from harness.provider import Provider  # noqa: E402
from harness.resources import Namespace  # noqa: E402

SHARED_CLUSTER = "LLMROUTE_TEST_CLUSTER"


def pytest_configure(config):
    """Under xdist, whichever worker first needs the shared cluster starts it. This stops it."""
    if not hasattr(config, "workerinput"):
        directory = os.environ[SHARED_CLUSTER] = tempfile.mkdtemp(prefix="llmroute-cluster-")
        config.add_cleanup(lambda: shutil.rmtree(directory, ignore_errors=True))
        config.add_cleanup(Cluster(directory).stop)


@pytest.fixture(scope="session")
def cluster():
    """The control plane that all tests share, with the CRD installed."""
    return Cluster(os.environ[SHARED_CLUSTER]).start().install_crd()


@pytest.fixture
def private_cluster(tmp_path):
    """A control plane with no CRD, for a test that restarts it or changes it as a whole."""
    cluster = Cluster(tmp_path / "cluster")
    try:
        yield cluster.start()
    finally:
        cluster.stop()


@pytest.fixture
def namespace(cluster):
    return Namespace(cluster)


@pytest.fixture
def spawn(tmp_path):
    """`spawn(Process, ["check", ...])`. Kills it after the test, which fails if it panicked."""
    processes = []
    numbers = itertools.count(1)

    def start(kind, *args, **variables):
        log = tmp_path / f"{kind.__name__.lower()}-{next(numbers)}.log"
        processes.append(kind(log, *args, **variables))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
    for process in processes:
        print(f"--- the end of {process.log}\n{process.output()[-3000:]}")
        assert "panicked at" not in process.output()


@pytest.fixture
def run(spawn):
    """`run("-f", file)` starts `llmroute run` and waits until it is ready. Keywords are its env."""
    return lambda *args, **variables: spawn(Operator, args, **variables).wait_ready()


@pytest.fixture
def serve(run, tmp_path):
    """`serve(route(...), secret_manifest(...))` runs a file of these."""
    return lambda *manifests, flags=(): Gateway(run, tmp_path, manifests, flags)


@pytest.fixture
def start_operator(run, namespace):
    """Starts an operator for the test's namespace, as the chart's ServiceAccount."""
    # Under one name, as in one pod, a restart need not wait for the Lease to expire.
    return lambda *args, name="operator": run(
        "--namespace", namespace.name, *args, KUBECONFIG=namespace.kubeconfig, POD_NAME=name
    )


@pytest.fixture
def operator(start_operator):
    return start_operator()


@pytest.fixture
def start_mock(spawn):
    """`start_mock("a", "--api-key", "k")` starts `llmroute mock`."""
    return lambda name, *args: spawn(Mock, name, args)


@pytest.fixture
def start_provider():
    """`start_provider("c", tls=True)` starts a scriptable `Provider`."""
    providers = []

    def start(name, **options):
        providers.append(Provider(name, **options))
        return providers[-1]

    yield start
    for provider in providers:
        provider.stop()


@pytest.fixture
def primary(start_provider):
    return start_provider("primary")


@pytest.fixture
def backup(start_provider):
    return start_provider("backup")


@pytest.fixture
def gate():
    return threading.Event()
