"""Zombies, timeouts, and the other requests that a coordinator refuses."""

import pytest

from harness.client import unique_name
from harness.transactions import READ_COMMITTED, Transactor, committed_offset, read_committed
from harness.waiting import wait_until
from protocol.errors import ErrorCode

FENCED, OLD_EPOCH = ErrorCode.PRODUCER_FENCED, ErrorCode.INVALID_PRODUCER_EPOCH
MAX_TIMEOUT_MS = 900_000  # the default of transaction.max.timeout.ms


def test_a_successor_keeps_the_id_and_takes_the_next_epoch(client, producer):
    successor = Transactor(client, producer.name).init()
    assert (producer.epoch, successor.id, successor.epoch) == (0, producer.id, 1)


def test_a_successor_aborts_what_was_left_open(client, topic, producer):
    group = unique_name("group")
    producer.send(topic, b"zombie").send_offset(group, topic, 1)
    Transactor(client, producer.name).init().send(topic, b"successor").commit()
    assert [record.value for record in read_committed(client, topic)] == [b"successor"]
    assert committed_offset(client, group, topic, stable=True) == -1


@pytest.mark.parametrize(("version", "code"), [(1, OLD_EPOCH), (2, FENCED)])
def test_a_zombie_is_refused_in_terms_that_it_knows(client, topic, producer, version, code):
    producer.send(topic, b"x")
    Transactor(client, producer.name).init()
    assert producer.try_add(topic, version=version) == [code]
    assert producer.try_add_offsets("group", version) == code
    assert producer.try_end(True, version) == code
    assert producer.try_init(version + 2) == code
    assert producer.try_write(topic, b"y") == OLD_EPOCH
    assert client.values(topic) == [b"x"]


def test_a_zombie_cannot_write_where_its_successor_has_not_yet(client, topic, producer):
    Transactor(client, producer.name).init().try_add(topic)
    assert producer.try_write(topic, b"x") == OLD_EPOCH
    assert producer.try_commit_offset(unique_name("group"), topic, 1) == OLD_EPOCH


def test_a_producer_may_bump_its_own_epoch_and_repeat_the_request(producer):
    assert producer.init().epoch == 1
    producer.epoch = 0
    assert producer.init().epoch == 1


@pytest.mark.parametrize(
    ("version", "code"),
    [(9, ErrorCode.INVALID_TXN_STATE), (11, ErrorCode.TRANSACTION_ABORTABLE)],
)
def test_a_write_outside_the_transaction_is_refused(client, create_topic, producer, version, code):
    topic = create_topic(2)
    producer.send(topic, b"x")
    assert producer.try_write(topic, b"not added", partition=1, version=version) == code
    producer.commit()
    assert producer.try_write(topic, b"too late", version=version) == code
    assert (client.values(topic, 0), client.values(topic, 1)) == ([b"x"], [])


def test_offsets_outside_the_transaction_are_refused(topic, producer):
    producer.send(topic, b"x")
    assert producer.try_commit_offset(unique_name("g"), topic, 1) == ErrorCode.INVALID_TXN_STATE


def test_one_unknown_partition_keeps_the_others_out(topic, producer):
    assert producer.try_add(topic, 0, 1) == [
        ErrorCode.OPERATION_NOT_ATTEMPTED,
        ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
    ]
    assert producer.describe().transaction_state == "Empty"


def test_an_ending_may_be_repeated_but_not_reversed(topic, producer):
    assert producer.try_end(True) == ErrorCode.INVALID_TXN_STATE
    producer.send(topic, b"x").commit()
    assert producer.try_end(True) == ErrorCode.NONE
    assert producer.try_end(False) == ErrorCode.INVALID_TXN_STATE


def test_another_producers_id_is_refused(client, topic, producer):
    producer.id = client.new_producer_id()
    assert producer.try_add(topic) == [ErrorCode.INVALID_PRODUCER_ID_MAPPING]
    assert producer.try_end(True) == ErrorCode.INVALID_PRODUCER_ID_MAPPING


def test_a_transaction_commits_although_one_of_its_topics_is_gone(client, create_topic, producer):
    kept, doomed = create_topic(), create_topic()
    producer.send(kept, b"x").send(doomed, b"x")
    client.delete_topic(doomed)
    producer.commit()
    assert len(read_committed(client, kept)) == 1


@pytest.mark.parametrize(
    ("timeout_ms", "code"),
    [
        (0, ErrorCode.INVALID_TRANSACTION_TIMEOUT),
        (MAX_TIMEOUT_MS, ErrorCode.NONE),
        (MAX_TIMEOUT_MS + 1, ErrorCode.INVALID_TRANSACTION_TIMEOUT),
    ],
)
def test_the_timeout_is_bounded(client, timeout_ms, code):
    assert Transactor(client, timeout_ms=timeout_ms).try_init() == code


def test_a_transaction_that_times_out_is_aborted_and_its_producer_can_go_on(client, topic):
    producer = Transactor(client, timeout_ms=1).init()
    assert producer.try_add(topic) == [ErrorCode.NONE]
    # Only the partition is watched, so nothing prompts the coordinator.
    wait_until(lambda: client.end_offset(topic, isolation_level=READ_COMMITTED), "the marker")
    (marker,) = client.fetch_batches(topic)
    assert (marker.records[0].key, marker.header.producer_epoch) == (bytes(4), producer.epoch + 1)
    producer.wait_for("CompleteAbort")
    assert producer.try_end(True) == FENCED
    assert producer.try_write(topic, b"late") == OLD_EPOCH
    producer.timeout_ms = MAX_TIMEOUT_MS
    producer.init().send(topic, b"again").commit()
    assert [record.value for record in read_committed(client, topic)] == [b"again"]
