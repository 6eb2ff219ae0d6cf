import pytest

from tests.cli.running import Commands


@pytest.fixture
def run(broker):
    return Commands(broker)
