"""What becomes of records that a group gives up."""

import random

import pytest

from harness.batches import Record
from harness.client import unique_name
from harness.share import ACCEPT, REJECT, RELEASE, configure_group, share_offsets, wait_for_lag
from harness.waiting import wait_until
from protocol.uuids import uuid_to_text
from tests.blackbox.share.test_groups import delete_group

ENABLED = {"errors.deadletterqueue.group.enable": True}


def use_dead_letters(client, group, copy=True):
    name = unique_name("dlq.topic")
    settings = {
        "errors.deadletterqueue.topic.name": name,
        "errors.deadletterqueue.copy.record.enable": copy,
        "share.delivery.count.limit": 2,
    }
    configure_group(client, group, settings)
    return name


@pytest.mark.parametrize("copy", [True, False])
def test_a_letter_says_where_its_record_was_and_why_it_failed(
    broker, client, group, topic, join, copy
):
    letters = client.create_topic(config=ENABLED, name=use_dead_letters(client, group, copy))
    client.produce(topic, Record(b"k0", b"rejected"), b"fine", Record(b"k2", b"released"))
    member = join()
    member.take()
    assert not member.acknowledge((0, 2, REJECT, ACCEPT, RELEASE))
    wait_until(lambda: client.end_offset(letters) == 1)
    assert member.take() == {2: 2}
    assert not member.acknowledge((2, 2, RELEASE))
    wait_for_lag(client, group)

    def headers(offset, count, message):
        facts = {"topic": topic, "partition": 0, "offset": offset, "group": group}
        facts |= {"delivery.count": count, "message": message}
        if broker.name == "cordwood" and not copy:
            facts["topic.id"] = uuid_to_text(member.topic_id)
        return [(f"__dlq.errors.{name}", str(fact).encode()) for name, fact in facts.items()]

    found = client.fetch_all(letters)
    assert [list(letter.headers) for letter in found] == [
        headers(0, 1, "Offset rejected by client."),
        headers(2, 2, "Offset delivery count exceeded the threshold."),
    ]
    contents = [(b"k0", b"rejected"), (b"k2", b"released")] if copy else [(None, None)] * 2
    assert [(letter.key, letter.value) for letter in found] == contents


@pytest.mark.cordwood_only("Kafka drops the headers, and gives up on a letter that it cannot write")
def test_a_record_is_kept_until_its_letter_can_be_written(broker, client, group, topic, join):
    letters = use_dead_letters(client, group)
    client.produce(topic, Record(None, b"bad", headers=[("trace", b"7")]), b"fine")
    member = join()
    member.take()
    assert not member.acknowledge((0, 1, REJECT, ACCEPT))
    wait_until(lambda: broker.events("dead letters not written", group=group))
    assert share_offsets(client, group) == {(topic, 0): (0, 1)}
    assert member.fetch() == {}

    client.create_topic(config=ENABLED, name=letters)
    wait_until(lambda: share_offsets(client, group) == {(topic, 0): (2, 0)})
    (letter,) = client.fetch_all(letters)
    assert (letter.value, letter.headers[0]) == (b"bad", ("trace", b"7"))


@pytest.mark.cordwood_only("Kafka drops a letter that it cannot write")
def test_a_copy_that_is_too_large_is_left_out_and_blocks_no_letter(client, group, topic, join):
    config = ENABLED | {"max.message.bytes": 2000}
    letters = client.create_topic(config=config, name=use_dead_letters(client, group))
    client.produce(topic, b"before", random.Random(0).randbytes(2000), b"after")
    member = join()
    member.take()
    assert not member.acknowledge((0, 2, REJECT))
    wait_for_lag(client, group)
    assert client.values(letters) == [b"before", None, b"after"]


@pytest.mark.cordwood_only("Kafka drops a letter that it cannot write")
def test_a_letter_that_is_refused_does_not_repeat_those_before_it(client, group, topic, join):
    config = ENABLED | {"cleanup.policy": "compact", "max.message.bytes": 2000}
    letters = client.create_topic(config=config, name=use_dead_letters(client, group))
    client.produce(topic, Record(b"k", b"a" * 1000), Record(None, b"without a key" * 100))
    member = join()
    member.take()
    assert not member.acknowledge((0, 1, REJECT))
    wait_for_lag(client, group, 1)
    client.alter_topic(letters, {"cleanup.policy": "delete"})
    wait_for_lag(client, group)
    assert [each.key for each in client.fetch_all(letters)] == [b"k", None]


@pytest.mark.cordwood_only("Kafka drops a letter that it cannot write")
def test_a_deleted_group_stops_trying_to_write_letters(client, group, topic, join):
    use_dead_letters(client, group)
    client.produce(topic, b"bad")
    member = join()
    member.take()
    assert not member.acknowledge((0, 0, REJECT))
    member.beat(-1)
    assert not delete_group(client, group)
    # Only a leader that has dropped the state looks for it again.
    wait_until(
        lambda: any(
            partition.error_code
            for each in member.client.call(member.fetch_request()).responses
            for partition in each.partitions
        )
    )
