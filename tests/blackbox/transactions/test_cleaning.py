"""The cleaner on a log that transactions wrote."""

import itertools

import pytest

from harness.batches import Record, now_ms
from harness.segments import COMPACTING, read_checkpoint
from harness.transactions import Transactor, read_committed
from harness.waiting import wait_until


@pytest.fixture
def topic(create_topic):
    return create_topic(config=COMPACTING | {"segment.ms": 1000, "delete.retention.ms": 0})


@pytest.fixture
def roll(client, topic):
    """Close the active segment. Markers are dated now, so that takes a record from the future."""
    dates = itertools.count(now_ms() + 600_000, 2000)
    return lambda: client.produce(topic, Record(b"roll", b""), timestamp=next(dates))


def markers(client, topic):
    return [each for each in client.fetch_batches(topic) if each.header.is_control_batch]


def test_aborted_records_go_and_replace_nothing(client, topic, producer, roll):
    producer.send(topic, Record(b"key", b"old")).commit()
    producer.send(topic, Record(b"key", b"kept")).commit()
    producer.send(topic, Record(b"key", b"aborted")).abort()
    roll()
    wait_until(lambda: client.values(topic) == [b"kept", b""], "the cleaner")
    assert [record.value for record in read_committed(client, topic)] == [b"kept", b""]


def test_cleaning_stops_at_an_open_transaction(broker, client, topic, producer, roll):
    client.produce(topic, Record(b"key", b"old"), Record(b"key", b"kept"))
    roll()
    producer.send(topic, Record(b"key", b"undecided"))
    roll()
    checkpoint = broker.data_dir / "cleaner-offset-checkpoint"
    assert wait_until(lambda: read_checkpoint(checkpoint).get((topic, 0)), "the cleaner") == 2
    assert client.values(topic) == [b"kept", b"", b"undecided", b""]
    producer.abort()
    roll()
    wait_until(lambda: b"undecided" not in client.values(topic), "the cleaner")
    assert client.values(topic)[0] == b"kept"


def test_a_marker_goes_after_its_records(client, topic, producer, roll):
    producer.send(topic, Record(b"key", b"old")).commit()
    producer.send(topic, Record(b"key", b"kept")).commit()
    wait_until(lambda: roll() and len(markers(client, topic)) == 1, "the first marker to go")
    assert markers(client, topic)[0].records[0].offset == 3
    assert read_committed(client, topic)[0].value == b"kept"


@pytest.mark.cordwood_only("a marker that Kafka would reduce to an empty batch stays whole")
def test_no_marker_is_emptied(client, topic, producer, roll):
    other = Transactor(client).init().send(topic, Record(b"key", b"old")).commit()
    other.send(topic, Record(b"other", b"kept")).commit()
    producer.try_add(topic)
    producer.abort()  # its marker is all that records the producer's epoch
    client.produce(topic, Record(b"key", b"new"))
    wait_until(lambda: roll() and len(markers(client, topic)) == 2, "the first marker to go")
    assert [len(marker.records) for marker in markers(client, topic)] == [1, 1]
