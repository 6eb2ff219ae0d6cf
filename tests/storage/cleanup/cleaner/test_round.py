import os
import random
import time

import pytest

from protocol.records.batch import INT64_MAX
from protocol.records.builder import build_batch
from protocol.records.compression import Codec
from protocol.records.record import Record
from storage.cleanup.cleaner.horizons import Horizons
from storage.cleanup.cleaner.pace import Interrupted, Pace
from storage.config import UNLIMITED
from storage.segment.segment import DamagedSegment
from tests.protocol.records.test_kernel import COLLIDING_KEYS
from tests.storage.cleanup.cleaner.jobs import (
    carry_out,
    clean,
    configure,
    headers,
    plan_for,
    prepare_round,
    put,
)
from tests.storage.rig import NOW, FullDisk, files_under, overwrite


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize("codec", Codec)
def test_k1_k2_k1_k1_k3_k2_compacts_to_offsets_3_4_5(rig, codec, batched):
    entries = [f"K{key}={offset}" for offset, key in enumerate("121132")]
    for batch in [entries] if batched else [[entry] for entry in entries]:
        put(rig, *batch, codec=codec)
    assert clean(rig).records_removed == 3
    rig.restart()
    assert [(r.offset, r.value) for r in rig.records()] == [(3, b"3"), (4, b"4"), (5, b"5")]
    assert {header.codec for header in headers(rig)} == {codec}
    assert (rig.log.start_offset, rig.log.cleaner_offset, rig.log.end_offset) == (0, 6, 6)


def test_the_active_segment_neither_changes_nor_replaces(rig):
    put(rig, "a=1", "b=1", "b=2")
    rig.log.roll()
    put(rig, "a=2", "a=3")
    clean(rig, roll=False)
    assert rig.offsets() == [0, 2, 3, 4]


def test_two_keys_with_one_md5_both_survive(rig):
    rig.write(build_batch([Record(key, b"value", NOW) for key in COLLIDING_KEYS]))
    clean(rig)
    assert [record.key for record in rig.records()] == list(COLLIDING_KEYS)


def test_a_record_without_a_key_goes_and_an_empty_value_stays(rig):
    put(rig, "=keyless", "empty=")
    clean(rig)
    rig.clock.advance(5000)
    clean(rig)
    assert rig.offsets() == [1]


@pytest.mark.parametrize("codec", [Codec.NONE, Codec.ZSTD])
def test_a_tombstone_stays_until_the_horizon_that_its_first_round_set(rig, codec):
    """KAFKA-8522"""
    put(rig, "k=1", "k", timestamp=NOW - 9000, codec=codec)
    put(rig, "other=1")
    for step in (0, 999):
        rig.clock.advance(step)
        clean(rig)
        assert headers(rig)[0].delete_horizon == NOW + 1000
        assert rig.records()[0] == Record(b"k", None, NOW - 9000, 1)
    rig.clock.advance(1)
    clean(rig)
    assert rig.offsets() == [2]


def test_a_horizon_cannot_overflow(rig):
    configure(rig, delete_retention_ms=UNLIMITED)
    put(rig, "k")
    clean(rig)
    assert (headers(rig)[0].delete_horizon, rig.records()[0].timestamp) == (INT64_MAX, NOW)


def test_a_tombstone_that_another_replica_may_need_stays(rig):
    for key in "abc":
        put(rig, key)
    clean(rig)
    rig.clock.advance(5000)
    clean(rig, forget_below=1)
    assert rig.offsets() == [1, 2]


def test_a_horizon_counts_only_while_its_batch_has_a_tombstone(rig):
    def known():
        horizons.learn(horizons.unread(rig.log), Pace())
        return horizons.by_base_offset(rig.log)

    horizons = Horizons()
    put(rig, "gone", "kept=1", codec=Codec.GZIP)
    clean(rig)
    assert known() == {0: NOW + 1000}
    rig.clock.advance(1000)
    clean(rig)
    assert headers(rig)[0].delete_horizon and known() == {}


def test_the_last_batch_of_a_round_leaves_its_header(rig):
    """KAFKA-17076, and KAFKA-7385 since its chunk yields nothing else."""
    put(rig, "a")
    put(rig, "b", "c", timestamp=NOW + 5)
    clean(rig)
    rig.clock.advance(1000)
    clean(rig)
    rig.restart()
    assert [(h.base_offset, h.last_offset, h.record_count) for h in headers(rig)] == [(1, 2, 0)]
    assert (rig.log.segments[0].next_offset, rig.log.segments[0].max_timestamp) == (3, NOW + 5)


def test_a_live_producer_keeps_the_header_of_its_last_batch(rig):
    """KAFKA-5490"""
    sender = {"producer_id": 7, "producer_epoch": 0}
    put(rig, "k=1", base_sequence=0, **sender)
    put(rig, "k=2", "k=3", base_sequence=1, **sender)
    put(rig, "k=4")
    clean(rig)
    assert [(h.base_sequence, h.record_count) for h in headers(rig)] == [(1, 0), (-1, 1)]
    for snapshot in rig.path.glob("*.snapshot"):
        snapshot.unlink()
    rig.restart(clean=False)
    assert rig.log.producers.by_id[7].last_sequence == 2

    rig.log.high_watermark = rig.log.end_offset
    rig.log.expire_producers(0)
    clean(rig)
    assert len(headers(rig)) == 1


def test_batches_that_share_a_sequence_do_not_pile_up(rig):
    """KAFKA-8335"""
    for _ in range(5):
        record = Record(b"k", b"offset", NOW)
        batch = build_batch([record], producer_id=7, producer_epoch=0, base_sequence=0)
        rig.write(batch, from_client=False)
    clean(rig)
    assert [header.base_offset for header in headers(rig)] == [4]


def test_a_batch_larger_than_every_buffer_and_limit_is_cleaned(rig):
    """KAFKA-6834"""
    put(rig, "k=" + "x" * 20_000, "k=" + "y" * 20_000)
    configure(rig, max_message_bytes=100)
    clean(rig, chunk_bytes=100)
    assert rig.offsets() == [1]


def test_a_segment_with_ten_times_more_keys_than_the_map_is_cleaned_in_parts(rig):
    """KAFKA-3894"""
    for _ in range(2):
        for first in range(0, 100, 4):
            put(rig, *(f"{key}=v" for key in range(first, first + 4)))
    rig.log.roll()
    checkpoints = []
    while plan_for(rig).trigger:
        assert clean(rig, keys=10).key_count == 10
        checkpoints.append(rig.log.cleaner_offset)
    assert checkpoints == list(range(10, 201, 10))
    assert rig.offsets() == list(range(100, 200))


def test_a_dirty_range_that_ends_in_a_gap_is_cleaned_once(rig):
    """KAFKA-8764"""
    put(rig, "a=1")
    put(rig, "b=1")
    rig.log.roll()
    put(rig, "b=2")
    configure(rig, segment_bytes=100)
    clean(rig)
    rig.log.cleaner_offset = None
    rig.log.high_watermark = 2
    clean(rig)
    assert (rig.log.cleaner_offset, plan_for(rig).trigger) == (2, None)


def test_a_group_takes_its_first_base_and_its_last_modification_time(rig):
    rig.fill(segments=3)
    os.utime(rig.file(20), (1234, 1234))
    clean(rig)
    assert (rig.bases(), rig.file(0).stat().st_mtime) == ([0, 30], 1234)
    assert [path.name for path in rig.path.glob("*.snapshot")] == [rig.file(30, ".snapshot").name]


def test_a_segment_is_rewritten_only_if_something_in_it_changes(rig):
    for key in range(200):
        put(rig, f"{key}=v")
    inode = rig.file(0).stat().st_ino
    assert clean(rig).segments_replaced == 0
    assert rig.file(0).stat().st_ino == inode
    configure(rig, segment_bytes=rig.log.size)
    put(rig, "199=new")
    assert clean(rig).segments_replaced == 1
    assert rig.offsets() == [*range(199), 200]


@pytest.mark.parametrize("seed", range(4))
def test_a_cleaned_segment_is_indexed_like_one_that_was_appended(rig, seed):
    chance = random.Random(seed)
    configure(rig, index_interval_bytes=chance.choice([0, 300, 1000]))
    for key in range(300):
        timestamp, codec = NOW + key // 3 + chance.randrange(9), chance.choice([0, 0, Codec.LZ4])
        put(rig, f"{key % 250}={'v' * chance.randrange(50)}", timestamp=timestamp, codec=codec)
    clean(rig, chunk_bytes=3000)
    indexes = {rig.file(0, kind): b"" for kind in (".index", ".timeindex")}
    rig.stop()
    for path in indexes:
        indexes[path] = path.read_bytes()
        path.unlink()
    rig.start().flush(closing=True)
    assert indexes == {path: path.read_bytes() for path in indexes}


def test_only_synced_data_is_cleaned(rig):
    put(rig, "k=1", "k=2")
    rig.log.roll()
    with pytest.raises(RuntimeError, match="flushed up to offset 2"):
        prepare_round(rig).stage_next()


def test_damage_is_reported_and_not_given_a_new_checksum(rig):
    rig.fill(segments=2)
    rig.log.roll()
    rig.flush()
    overwrite(rig.file(10), rig.log.segments[1].size - 2, b"?")
    before = files_under(rig.path)
    with pytest.raises(DamagedSegment, match=r"10\.log is damaged at byte"):
        clean(rig)
    assert files_under(rig.path) == before


def test_a_round_that_runs_out_of_room_leaves_nothing_behind(start):
    rig = start(FullDisk(), compact=True)
    rig.fill(segments=2)
    rig.log.roll()
    rig.flush()
    before, rig.files.full = files_under(rig.path), True
    with pytest.raises(OSError, match="No space"):
        clean(rig)
    assert files_under(rig.path) == before


@pytest.mark.parametrize("cause", ["deleted", "policy", "stopping"])
def test_a_round_that_is_no_longer_wanted_stops_and_keeps_its_finished_groups(rig, cause):
    rig.fill(segments=3)
    configure(rig, segment_bytes=rig.log.segments[0].size)
    rig.flush()
    job = prepare_round(rig, pace=(pace := Pace()))
    new = job.stage_next()
    assert new.install()
    new.settle()
    rig.log.deleted = cause == "deleted"
    configure(rig, compact=cause != "policy")
    if cause == "stopping":
        pace.stopping.set()
    with pytest.raises(Interrupted):
        job.stage_next()
    assert rig.offsets() == list(range(10, 30))
    assert not [*rig.path.glob("*.cleaned"), *rig.path.glob("*.swap")]


def test_a_rehearsal_foretells_the_sizes_and_writes_nothing(rig):
    rig.fill(segments=3)
    rig.flush()
    before = files_under(rig.path)
    sizes = prepare_round(rig).rehearse()
    assert files_under(rig.path) == before
    job = carry_out(rig, prepare_round(rig))
    assert sizes == [(job.bytes_before, job.bytes_after)]


@pytest.mark.parametrize("idle_seconds", [0, 0.2, 3600])
def test_the_throttle_charges_for_both_passes_and_the_writes(rig, monkeypatch, idle_seconds):
    rig.fill(segments=2, batches=100)
    pace, rested = Pace(bytes_per_second=1024), [0.0]
    pace._settled_at = 0.0
    monkeypatch.setattr(time, "monotonic", lambda: idle_seconds + sum(rested))
    monkeypatch.setattr(pace.stopping, "wait", lambda seconds: rested.append(seconds + 1e-6))
    job = clean(rig, pace=pace)
    assert sum(rested) == pytest.approx((2 * job.bytes_before + job.bytes_after) / 1024, abs=0.01)
