import pytest

from harness.gateway import says


@pytest.fixture
def primary(primary):
    primary.reply = says("from primary")
    return primary


@pytest.fixture
def backup(backup):
    backup.reply = says("from backup")
    return backup
