import pytest

from alerts.receivers import Receiver


@pytest.fixture
def start_receiver():
    """`start_receiver("manager", "slack", minLevel=3)`. A webhook unless told otherwise."""
    receivers = []

    def start(name, channel="webhook", **fields):
        receivers.append(Receiver(name, channel, **fields))
        return receivers[-1]

    yield start
    for receiver in receivers:
        receiver.stop()


@pytest.fixture
def hook(start_receiver):
    return start_receiver("hook")
