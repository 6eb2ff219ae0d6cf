"""What becomes of records that a group gives up."""

import pytest

from harness.batches import Record
from harness.client import unique_name
from harness.share import ACCEPT, REJECT, RELEASE, configure_group, share_offsets, wait_for_lag
from harness.waiting import wait_until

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
def test_a_letter_says_where_its_record_was_and_why_it_failed(client, group, topic, join, copy):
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
