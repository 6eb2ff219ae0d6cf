import pytest

from protocol.errors import ErrorCode
from storage.directory.truncation import truncate_to
from storage.log.snapshots import parse_snapshot
from storage.segment.segment import AbortedTransaction
from tests.storage.rig import PARTITION, TOPIC_ID, refused

RESTARTS = pytest.mark.parametrize("clean", [True, False], ids=["clean", "killed"])


def send(rig, sequence, count=1, producer_id=1, epoch=0, **fields):
    fields |= {"producer_id": producer_id, "producer_epoch": epoch, "base_sequence": sequence}
    return rig.append(*[b"v"] * count, **fields)


@RESTARTS
def test_the_last_five_batches_are_known_again(rig, clean):
    for sequence in range(6):
        send(rig, sequence)
    rig.restart(clean)
    retries = [send(rig, sequence) for sequence in range(1, 6)]
    assert [(r.base_offset, r.duplicate) for r in retries] == [(n, True) for n in range(1, 6)]
    for sequence in (0, 7):
        with refused(ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER):
            send(rig, sequence)
    assert rig.log.end_offset == 6


@RESTARTS
def test_sequences_wrap(rig, clean):
    """KAFKA-7692."""
    rig.append(b"someone else's")
    send(rig, 2**31 - 2, count=3)
    rig.restart(clean)
    assert send(rig, 2**31 - 2, count=3).duplicate
    assert send(rig, 1).base_offset == 4


def test_a_new_epoch_starts_at_zero_and_fences_the_old(rig):
    send(rig, 0)
    with refused(ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER):
        send(rig, 1, epoch=1)
    send(rig, 0, epoch=1)
    with refused(ErrorCode.INVALID_PRODUCER_EPOCH):
        send(rig, 1)


def test_a_producer_cannot_write_outside_its_open_transaction(rig):
    send(rig, 0, transactional=True)
    with refused(ErrorCode.INVALID_TXN_STATE):
        send(rig, 1)


@RESTARTS
def test_transactions_outlast_a_restart(rig, clean):
    send(rig, 0, transactional=True)
    send(rig, 0, producer_id=2, transactional=True)
    rig.log.roll()
    rig.flush()
    rig.end_transaction(1, committed=False)
    rig.restart(clean)
    rig.log.high_watermark = 3
    assert rig.log.last_stable_offset == 1
    assert rig.log.aborted_transactions(0, 1) == [AbortedTransaction(1, 0, 2, 1)]


def test_a_transaction_is_stable_only_once_its_marker_is_committed(rig):
    send(rig, 0, transactional=True)
    rig.end_transaction(1, committed=True)
    rig.log.high_watermark = 1
    assert rig.log.last_stable_offset == 0
    rig.log.high_watermark = 2
    assert rig.log.last_stable_offset == 2


def test_an_idle_producer_is_not_loaded_unless_its_transaction_is_open(rig):
    send(rig, 0, timestamp=1000)
    send(rig, 0, producer_id=2, transactional=True, timestamp=1000)
    send(rig, 0, producer_id=3)
    rig.stop()
    rig.open_directory()
    assert set(rig.directory.open_log(PARTITION, rig.config, 60_000, TOPIC_ID).producers.by_id) == {
        2,
        3,
    }


def test_a_snapshot_tells_of_its_own_offset_however_late_it_is_written(rig):
    send(rig, 0)
    rig.log.roll()
    send(rig, 1, transactional=True)
    send(rig, 0, producer_id=2)
    rig.flush()
    saved = parse_snapshot(rig.file(1, ".snapshot").read_bytes())
    assert [(each.producer_id, each.last_sequence) for each in saved.summaries()] == [(1, 0)]
    assert not saved.open_transactions


def test_large_snapshots_take_no_more_room_than_the_batches_between_them(rig):
    for producer_id in range(2000):
        send(rig, 0, producer_id=producer_id)
    for sequence in range(1, 13):
        rig.log.roll()
        send(rig, sequence)
        rig.append(bytes(100_000 if sequence == 4 else 1))
        rig.flush()
    kept = sorted(int(path.stem) for path in rig.path.glob("*.snapshot"))
    assert kept == [2000, 2008, 2020, 2022]
    job = truncate_to(rig.directory, PARTITION, rig.log, 2014)
    job.run()
    job.finish()
    assert send(rig, 7).duplicate and send(rig, 0, producer_id=1999).duplicate
    assert not send(rig, 8).duplicate
