import pytest

from replicas.api_proxy import ApiProxy
from replicas.support import Replica, settled


@pytest.fixture
def start_proxy(namespace, tmp_path):
    proxies = []

    def start():
        proxies.append(ApiProxy(namespace.kubeconfig, tmp_path))
        return proxies[-1]

    yield start
    for proxy in proxies:
        proxy.stop()


@pytest.fixture
def start_replica(start_proxy, spawn, namespace):
    """`start_replica("a")` starts one, without waiting. Its `api` is a proxy of its own."""

    def start(name, *args, api=None):
        api = api or start_proxy()
        args = ["--namespace", namespace.name, *args]
        replica = spawn(Replica, args, KUBECONFIG=api.kubeconfig, POD_NAME=name)
        replica.name, replica.api = name, api
        return replica

    return start


@pytest.fixture
def start_fleet(start_replica):
    """`start_fleet("abc")` returns three replicas that know of each other, the leader first."""

    def start(names, *args):
        replicas = [start_replica(name, *args) for name in names]
        leader = settled(*(replica.wait_ready() for replica in replicas))
        return [leader, *(replica for replica in replicas if replica is not leader)]

    return start
