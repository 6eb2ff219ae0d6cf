import pytest

from tests.broker.cli.running import Commands


@pytest.fixture
def run(broker):
    return Commands(broker)
