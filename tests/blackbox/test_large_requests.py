"""A request with long lists is answered in full, and others are served meanwhile."""

import select

import pytest

from harness.brokers import Cordwood
from harness.client import EARLIEST, TIMEOUT_MS, new_topic
from harness.large_requests import large_requests
from harness.waiting import wait_until
from protocol.errors import ErrorCode
from protocol.messages.delete_records import (
    DeleteRecordsPartition,
    DeleteRecordsRequest,
    DeleteRecordsTopic,
)

pytestmark = pytest.mark.cordwood_only("it shares one loop among its clients")


@pytest.fixture(scope="module")
def broker(broker_starter):
    with broker_starter(Cordwood) as start:
        yield start({"group.initial.rebalance.delay.ms": 0})


def test_every_list_of_every_request_can_be_long(broker):
    for build in large_requests().values():
        with broker.connect() as client:
            client.call(*build(300))
    assert "Traceback" not in broker.log_text()


def test_others_are_served_between_a_requests_first_entry_and_its_last(connect):
    client, other = connect(), connect()
    topic = client.create_topic(2)

    def is_seen_half_done():
        end = client.produce(topic, b"v", partition=0) + 1
        client.produce(topic, b"v", partition=1)
        entries = [DeleteRecordsPartition(index, end) for index in (0, *range(2, 90_000), 1)]
        client.send(DeleteRecordsRequest([DeleteRecordsTopic(topic, entries)], TIMEOUT_MS))
        seen = set()
        while not select.select([client.socket], [], [], 0)[0]:
            seen.add(tuple(other.try_list_offset(topic, EARLIEST, p).offset for p in (0, 1)))
        assert len(client.receive().topics[0].partitions) == len(entries)
        return (end, end - 1) in seen

    wait_until(is_seen_half_done)


@pytest.mark.parametrize("names", [("a.b", "a_b"), ("c_d", "c.d"), ("e.f_g", "e_f.g")])
def test_a_name_collides_only_while_the_other_topic_exists(client, names):
    first, second = names
    client.create_topic(name=first)
    refusal = client.try_create_topic(new_topic(second))
    assert refusal.error_code == ErrorCode.INVALID_TOPIC_EXCEPTION
    assert refusal.error_message.endswith(first)
    client.delete_topic(first)
    client.create_topic(name=second)
