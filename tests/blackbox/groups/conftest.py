import pytest

from tests.blackbox.groups.members import QUICK_GROUPS, new_group


@pytest.fixture(scope="package")
def broker(broker_starter, broker_kind):
    with broker_starter(broker_kind) as start:
        yield start(QUICK_GROUPS)


@pytest.fixture
def group(client):
    """A new group id, whose coordinator is ready."""
    return new_group(client)
