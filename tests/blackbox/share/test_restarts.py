"""What a share group keeps when its broker stops."""

import os

import pytest

from harness.share import (
    ACCEPT,
    QUICK_SHARE_GROUPS,
    REJECT,
    RELEASE,
    ShareMember,
    describe_share_group,
    new_share_group,
    share_offsets,
)
from harness.transactions import patiently
from harness.waiting import wait_until


def test_finished_records_stay_finished_and_the_rest_return(start_broker):
    broker = start_broker(QUICK_SHARE_GROUPS)
    client = broker.connect()
    topic, group = client.create_topic(), new_share_group(client)
    client.produce(topic, b"held", b"accepted", b"released", b"rejected", b"held too")
    member = ShareMember(client, group, topic).join()
    member.take()
    assert not member.acknowledge((1, 3, ACCEPT, RELEASE, REJECT))

    client = broker.restart(kill=True).connect()
    described = patiently(lambda: describe_share_group(client, group))
    assert [each.member_id for each in described.members] == [member.id]
    successor, seen = ShareMember(client, group, topic).join(), {}
    wait_until(lambda: seen.update(successor.fetch()) or len(seen) >= 3)
    assert seen == {0: 1, 2: 2, 4: 1}


@pytest.mark.cordwood_only("Kafka does not tell its own stop from a member's")
def test_a_clean_stop_uses_up_no_delivery(start_broker):
    broker = start_broker(QUICK_SHARE_GROUPS)
    client = broker.connect()
    topic, group = client.create_topic(), new_share_group(client, {"share.delivery.count.limit": 2})
    client.produce(topic, b"on its last attempt")
    member = ShareMember(client, group, topic).join()
    member.take()
    assert member.fetch((0, 0, RELEASE)) == {0: 2}

    assert ShareMember(broker.restart().connect(), group, topic).join().take() == {0: 2}


@pytest.mark.cordwood_only("Kafka goes by offsets alone")
def test_records_that_take_the_offsets_of_a_lost_tail_are_delivered(start_broker):
    broker = start_broker(QUICK_SHARE_GROUPS)
    client = broker.connect()
    topic, group = client.create_topic(1, {"cordwood.write.caching": True}), new_share_group(client)
    client.produce(topic, b"kept")
    (segment,) = broker.partition_dir(topic).glob("*.log")
    size = segment.stat().st_size
    client.produce(topic, b"lost in a power cut")
    member = ShareMember(client, group, topic).join()
    member.take()
    assert not member.acknowledge((0, 1, ACCEPT))
    broker.kill()
    os.truncate(segment, size)

    client = broker.start().connect()
    assert client.produce(topic, b"new", b"newer") == 1
    assert share_offsets(client, group) == {(topic, 0): (1, 2)}
    assert ShareMember(client, group, topic).join().take() == {1: 1, 2: 1}
