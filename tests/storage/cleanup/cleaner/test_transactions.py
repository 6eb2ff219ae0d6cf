import random

import pytest

from protocol.records.batch import read_header
from protocol.records.builder import build_batch
from protocol.records.markers import read_marker
from protocol.records.record import Record, read_records
from tests.storage.cleanup.cleaner.jobs import (
    clean,
    configure,
    erase,
    headers,
    plan_for,
    prepare_round,
    put,
    put_in_transaction,
)
from tests.storage.rig import NOW


def markers(rig):
    return [header.base_offset for header in headers(rig) if header.is_control]


def aborts(rig):
    return [(a.first_offset, a.marker_offset) for a in rig.log.aborted_transactions(0, 1 << 40)]


def read_committed(rig):
    """As a consumer does it: from the list of aborts, and the markers that it meets."""
    ahead = sorted(rig.log.aborted_transactions(0, 1 << 40), key=lambda abort: abort.first_offset)
    aborting, records = set(), []
    for batch in rig.log.batches(0, rig.log.last_stable_offset):
        header = read_header(batch)
        while ahead and ahead[0].first_offset <= header.last_offset:
            aborting.add(ahead.pop(0).producer_id)
        if header.is_control:
            if not read_marker(batch).committed:
                aborting.discard(header.producer_id)
        elif not (header.is_transactional and header.producer_id in aborting):
            records += read_records(batch)
    return records


def test_an_aborted_record_replaces_nothing_and_goes(rig):
    put(rig, "k=kept")
    put_in_transaction(rig, 7, "k=aborted")
    put_in_transaction(rig, 7, "j=aborted")
    rig.end_transaction(7, committed=False)
    clean(rig)
    assert rig.offsets() == [0]
    assert [(h.base_offset, h.record_count) for h in headers(rig)] == [(0, 1), (2, 0), (3, 1)]
    assert aborts(rig) == [(1, 3)]


@pytest.mark.parametrize("committed", [True, False])
def test_a_marker_outlasts_its_data_by_a_round_and_a_horizon(rig, committed):
    put_in_transaction(rig, 7, "k=1")
    rig.end_transaction(7, committed)
    put_in_transaction(rig, 7, "k=2")
    rig.end_transaction(7, committed=True)
    clean(rig)
    assert (rig.offsets(), headers(rig)[0].delete_horizon) == ([2], None)
    clean(rig)
    assert (headers(rig)[0].delete_horizon, aborts(rig)) == (NOW + 1000, [])
    stamped = next(rig.log.batches(0))
    assert read_marker(stamped).committed == committed
    assert next(read_records(stamped)).timestamp == NOW
    rig.clock.advance(999)
    clean(rig)
    assert markers(rig) == [1, 3]
    rig.clock.advance(1)
    clean(rig, forget_below=1)
    assert markers(rig) == [1, 3]
    clean(rig)
    assert markers(rig) == [3]


def test_a_marker_that_kafka_would_empty_stays_whole(rig):
    rig.end_transaction(7, committed=True)  # all that is known of producer 7
    rig.end_transaction(8, committed=True)
    rig.end_transaction(8, committed=False, producer_epoch=1)
    clean(rig)
    rig.clock.advance(1000)
    clean(rig)
    assert [(h.base_offset, h.record_count) for h in headers(rig)] == [(0, 1), (2, 1)]
    rig.log.expire_producers(0)
    clean(rig)
    assert [(h.base_offset, h.record_count) for h in headers(rig)] == [(2, 1)]  # the round's last


def test_a_user_key_that_equals_a_markers_key_replaces_no_marker(rig):
    """KAFKA-14055"""
    key = bytes([0, 0, 0, 1])
    rig.write(build_batch([Record(key, b"first", NOW)]))
    put_in_transaction(rig, 7, "k=1")
    rig.end_transaction(7, committed=True)
    clean(rig)
    assert rig.offsets() == [0, 1]
    rig.write(build_batch([Record(key, b"second", NOW)]))
    clean(rig)
    assert (rig.offsets(), markers(rig)) == ([1, 3], [2])


def test_an_abort_beyond_a_full_map_stays_in_the_index(rig):
    """KAFKA-13727"""
    put(rig, "a=1", "a=2", "b=1", "c=1")
    put_in_transaction(rig, 7, "d=aborted")
    rig.end_transaction(7, committed=False)
    assert clean(rig, keys=2).end_offset == 3
    rig.restart()
    assert aborts(rig) == [(4, 5)]
    assert [record.offset for record in read_committed(rig)] == [1, 2, 3]


def test_a_marker_in_a_later_group_than_its_data_stays(rig):
    """KAFKA-8351"""
    put_in_transaction(rig, 7, "k=1")
    rig.log.roll()
    rig.end_transaction(7, committed=True)
    put_in_transaction(rig, 7, "j=1")
    rig.end_transaction(7, committed=True)
    configure(rig, segment_bytes=100)
    for _ in range(3):
        clean(rig)
        rig.clock.advance(5000)
    assert markers(rig) == [1, 3]


def test_whole_chunks_of_aborted_data_are_progress(rig):
    """KAFKA-6854"""
    for _ in range(20):
        put_in_transaction(rig, 7, "k=" + "x" * 200)
    rig.end_transaction(7, committed=False)
    put(rig, "k=kept")
    clean(rig, chunk_bytes=300)
    assert (rig.offsets(), plan_for(rig).trigger) == ([21], None)


def test_a_commit_must_be_synced_before_its_records_replace_others(rig):
    put(rig, "k=1")
    put_in_transaction(rig, 7, "k=2")
    rig.log.roll()
    rig.flush()
    rig.end_transaction(7, committed=True)
    with pytest.raises(RuntimeError, match="flushed up to offset 3"):
        prepare_round(rig).stage_next()


@pytest.mark.parametrize("seed", range(12))
def test_no_schedule_changes_what_a_committed_reader_ends_up_with(rig, seed):
    chance = random.Random(seed)
    configure(rig, segment_bytes=chance.choice([300, 2000]))
    committed, pending = {}, {}  # records by offset; those of each producer's open transaction

    def write(producer_id):
        entries = [
            f"{chance.randrange(8)}" + chance.choice(["", "=x", "=y"])
            for _ in range(chance.randint(1, 3))
        ]
        codec = chance.choice([0, 0, 2])
        if producer_id:
            appended = put_in_transaction(rig, producer_id, *entries, codec=codec)
        else:
            appended = put(rig, *entries, codec=codec)
        into = pending.setdefault(producer_id, {}) if producer_id else committed
        into.update(enumerate(entries, appended.base_offset))

    def end(producer_id):
        rig.end_transaction(producer_id, commits := chance.random() < 0.6)
        records = pending.pop(producer_id, {})
        committed.update(records if commits else {})

    def erase_a_key():
        erase(rig, (key := str(chance.randrange(8))).encode())
        for records in (committed, *pending.values()):
            for offset in [at for at, entry in records.items() if entry[0] == key]:
                del records[offset]

    def check():
        stable = rig.log.last_stable_offset
        seen = read_committed(rig)
        assert {record.offset for record in seen} <= committed.keys()
        latest = {entry[0]: at for at, entry in sorted(committed.items()) if at < stable}
        live = {key: at for key, at in latest.items() if "=" in committed[at]}
        table = {record.key.decode(): record for record in seen}
        assert {key: r.offset for key, r in table.items() if r.value is not None} == live

    steps = {
        lambda: write(chance.randrange(4)): 10,
        lambda: end(chance.randint(1, 3)): 6,
        lambda: clean(rig, keys=chance.choice([2, 100]), chunk_bytes=chance.choice([1, 999])): 3,
        lambda: rig.clock.advance(700): 2,
        lambda: rig.restart(clean=chance.random() < 0.5): 0.5,
        erase_a_key: 0.5,
    }
    for step in chance.choices(list(steps), list(steps.values()), k=120):
        step()
        rig.log.high_watermark = rig.log.end_offset
        check()
