from contextlib import contextmanager

import pytest
from msgspec.structs import replace

from broker.coordinators.runtime.machine import Change, Producer
from broker.coordinators.transactions import records
from broker.coordinators.transactions.machine import RETRY_MS
from broker.coordinators.transactions.state import MAX_EPOCH, NO_PRODUCER, Status, Transaction
from protocol.errors import ErrorCode, KafkaError
from tests.broker.coordinators.transactions.rig import EXPIRATION_MS, TIMEOUT_MS, Rig

A, B = ("a", 0), ("b", 1)


@pytest.fixture
def rig():
    return Rig()


@contextmanager
def refused(code):
    with pytest.raises(KafkaError) as raised:
        yield
    assert raised.value.code == code


def given(rig, producer, **fields):
    rig.write([records.stored("t", Transaction(producer, TIMEOUT_MS, rig.now.wall_ms, **fields))])
    return producer


@pytest.mark.parametrize(
    ("commit", "prepared", "complete"),
    [
        (True, Status.PREPARE_COMMIT, Status.COMPLETE_COMMIT),
        (False, Status.PREPARE_ABORT, Status.COMPLETE_ABORT),
    ],
)
def test_a_transaction_completes_with_its_last_marker(rig, commit, prepared, complete):
    producer = rig.init()
    rig.add(producer, A, B)
    rig.end(producer, commit)
    rig.commit(rig.machine.markers_written("t", [A], rig.now))
    assert rig.state().status is prepared
    assert rig.machine.unmarked("t") == {B}
    rig.commit(rig.machine.markers_written("t", [B], rig.now))
    assert (rig.state().status, rig.state().partitions) == (complete, set())
    assert rig.machine.next_deadline() is None


def test_a_prepared_transaction_makes_every_request_wait(rig):
    producer = rig.init()
    rig.add(producer, A)
    rig.end(producer, True)
    for request in (
        lambda: rig.add(producer, A),
        lambda: rig.end(producer, True),
        lambda: rig.machine.verify("t", producer, A),
        lambda: rig.machine.init_producer("t", TIMEOUT_MS, NO_PRODUCER, None, rig.now),
    ):
        with refused(ErrorCode.CONCURRENT_TRANSACTIONS):
            request()
    with refused(ErrorCode.INVALID_TXN_STATE):
        rig.end(producer, False)


def test_adding_a_partition_again_writes_nothing(rig):
    producer = rig.init()
    rig.add(producer, A, B)
    assert not rig.machine.add_partitions("t", producer, [B], rig.now).changes


def test_missing_markers_are_called_for_until_they_are_written(rig):
    producer = rig.init()
    rig.add(producer, A, B)
    rig.end(producer, True)
    rig.commit(rig.machine.markers_written("t", [A], rig.now))
    for _ in range(3):
        rig.advance(RETRY_MS)
    assert rig.overdue == ["t"] * 3
    rig.finish()
    rig.advance(TIMEOUT_MS)
    assert rig.overdue == ["t"] * 3
    assert rig.state().status is Status.COMPLETE_COMMIT


def test_a_restart_after_the_prepare_calls_for_all_markers_at_once(rig):
    producer = rig.init()
    rig.add(producer, A, B)
    rig.end(producer, True)
    rig.commit(rig.machine.markers_written("t", [A], rig.now))
    rig.restart()
    rig.advance(0)
    assert rig.overdue == ["t"]
    assert (rig.state().status, rig.machine.unmarked("t")) == (Status.PREPARE_COMMIT, {A, B})


@pytest.mark.parametrize("restart", [False, True])
def test_the_timeout_runs_from_the_first_partition(rig, restart):
    producer = rig.init()
    rig.advance(5 * TIMEOUT_MS)
    rig.add(producer, A)
    rig.advance(TIMEOUT_MS - 2)
    rig.add(producer, B)
    if restart:
        rig.restart()
    rig.advance(1)
    assert rig.state().status is Status.ONGOING
    rig.advance(1)
    assert rig.state().status is Status.PREPARE_ABORT
    assert rig.state().producer == Producer(producer.id, producer.epoch + 1)
    assert rig.overdue == ["t"]


def test_moving_the_wall_clock_times_nothing_out(rig):
    rig.add(rig.init(), A)
    rig.now = replace(rig.now, wall_ms=rig.now.wall_ms + 10 * EXPIRATION_MS)
    rig.restart()
    rig.advance(1)
    assert rig.state().status is Status.ONGOING
    assert not rig.machine.sweep(rig.now)


def test_an_abort_that_was_not_written_is_tried_again_with_the_same_epoch(rig):
    producer = rig.init()
    rig.add(producer, A)
    rig.now = replace(rig.now, monotonic_ms=rig.now.monotonic_ms + TIMEOUT_MS)
    assert rig.machine.expire(rig.now).changes
    assert rig.machine.next_deadline() == rig.now.monotonic_ms + RETRY_MS
    rig.advance(RETRY_MS)
    assert rig.state().producer.epoch == producer.epoch + 1


def test_a_start_that_was_not_written_aborts_nothing(rig):
    producer = rig.init()
    rig.machine.add_partitions("t", producer, [A], rig.now)
    rig.advance(TIMEOUT_MS)
    assert (rig.state().status, rig.state().producer) == (Status.EMPTY, producer)


def test_a_bump_that_was_not_written_lets_no_zombie_share_an_epoch(rig):
    zombie = rig.init()
    rig.machine.init_producer("t", TIMEOUT_MS, zombie, None, rig.now)
    rig.init()
    with refused(ErrorCode.PRODUCER_FENCED):
        rig.init(claimed=zombie)


def test_the_last_usable_epoch_is_followed_by_a_new_producer_id(rig):
    old = given(rig, Producer(7, MAX_EPOCH - 1))
    new = rig.init(claimed=old)
    assert new.id != old.id and new.epoch == 0
    assert rig.init(claimed=old) == new, "the reply may have been lost"
    with refused(ErrorCode.INVALID_PRODUCER_ID_MAPPING):
        rig.add(old, A)


@pytest.mark.parametrize("recovers", [False, True])
def test_the_very_last_epoch_fences_and_is_never_given_out(rig, recovers):
    old = given(rig, Producer(7, MAX_EPOCH - 1))
    rig.add(old, A)
    rig.advance(TIMEOUT_MS)
    assert rig.state().producer == Producer(7, MAX_EPOCH)
    new = rig.init(claimed=old if recovers else NO_PRODUCER)
    assert new.id != old.id and new.epoch == 0


def test_a_producer_that_guesses_the_very_last_epoch_cannot_overflow_it(rig):
    rig.add(given(rig, Producer(7, MAX_EPOCH)), A)
    rig.advance(TIMEOUT_MS)
    assert (rig.state().status, rig.state().producer.epoch) == (Status.PREPARE_ABORT, MAX_EPOCH)


def test_a_commit_that_kafka_prepared_completes_with_the_next_producer_id(rig):
    given(rig, Producer(7, MAX_EPOCH), status=Status.PREPARE_COMMIT, next_producer_id=8)
    rig.finish()
    assert (rig.state().producer, rig.state().next_producer_id) == (Producer(8, 0), -1)


def test_only_idle_ids_expire(rig):
    rig.init("idle")
    prepared = rig.init("prepared")
    rig.add(prepared, A, name="prepared")
    rig.end(prepared, True, name="prepared")
    rig.advance(EXPIRATION_MS - 1)
    assert not rig.machine.sweep(rig.now)
    rig.advance(1)
    rig.write(rig.machine.sweep(rig.now))
    rig.restart()
    assert list(rig.machine.transactions) == ["prepared"]


def test_records_from_a_later_kafka_are_skipped(rig):
    producer = rig.init()
    key, value = rig.log[-1].key, rig.log[-1].value
    rig.write([Change(b"\0\x09" + key[2:], None), Change(key, b"\0\x09" + value[2:])])
    assert rig.state().producer == producer


@pytest.mark.parametrize("ending", ["commit", "abort of nothing", "timeout"])
def test_the_end_of_the_last_epoch_gives_a_new_id_however_often_it_is_asked(rig, ending):
    last, commit = given(rig, Producer(7, MAX_EPOCH - 1)), ending == "commit"
    if ending != "abort of nothing":
        rig.add(last, A)
    if ending == "timeout":
        rig.advance(TIMEOUT_MS)
        assert rig.state().producer == (7, MAX_EPOCH)
        rig.finish()
    new = rig.end_epoch(last, commit)
    assert new.id != last.id and new.epoch == 0
    rig.restart()
    assert rig.end_epoch(last, commit) == new
    rig.add(new, A)
    with refused(ErrorCode.INVALID_PRODUCER_ID_MAPPING):
        rig.end_epoch(last, commit)


def test_a_producer_that_missed_the_answer_to_its_end_can_ask_for_its_epoch(rig):
    old = rig.init()
    rig.add(old, A)
    new = rig.end_epoch(old, True)
    rig.restart()
    assert rig.init(claimed=old) == new
