import pytest

from harness.client import unique_name
from harness.quotas import remove_quotas


@pytest.fixture(scope="package")
def broker(broker_starter, broker_kind):
    """Not the one that all share, because a default quota limits everybody."""
    with broker_starter(broker_kind) as start:
        yield start({"offsets.topic.num.partitions": 1, "group.initial.rebalance.delay.ms": 0})


@pytest.fixture(autouse=True)
def no_quota_is_left(client):
    yield
    remove_quotas(client)


@pytest.fixture
def name():
    return unique_name("limited")


@pytest.fixture
def connect_as(connect):
    def connect_as(client_id):
        client = connect()
        client.client_id = client_id
        return client

    return connect_as
