import pytest

from harness.share import QUICK_SHARE_GROUPS, ShareMember, new_share_group


@pytest.fixture(scope="package")
def broker(broker_starter, broker_kind):
    with broker_starter(broker_kind) as start:
        yield start(QUICK_SHARE_GROUPS | {"log.cleaner.backoff.ms": 50})


@pytest.fixture
def group(client):
    """A new group id, which reads topics from their start."""
    return new_share_group(client)


@pytest.fixture
def join(connect, group, topic):
    """`join()` gives a new member of `group`, with a connection of its own."""
    return lambda topic=topic: ShareMember(connect(), group, topic).join()
