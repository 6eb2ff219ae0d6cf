"""A tiered segment answers as the local one did, and a start puts an interrupted move right."""

import random
import weakref
from functools import partial

import pytest

from broker.bucket.new_replicas import write_tiered_log
from storage.fs.folder import Removal
from storage.log.lookup import find_max_timestamp, find_time
from storage.log.snapshots import format_snapshot
from storage.remote import copier
from storage.remote.bucket import Bucket
from storage.remote.cache import PieceCache
from storage.remote.pieces import Piece, read_run
from storage.remote.points import LogEnd
from storage.remote.tiered import CACHES, TieredSegment
from tests.storage.crashes.disk import Disk, cut_power, lose_all, lose_at_random, lose_nothing
from tests.storage.remote.test_history import opened, save
from tests.storage.rig import NOW, Rig


@pytest.fixture
def history(tmp_path, monkeypatch):
    monkeypatch.setattr(copier, "PIECE_BYTES", 400)
    return opened(Bucket((tmp_path / "bucket").as_uri()))


def attach(rig, history):
    cache = PieceCache(partial(read_run, history.bucket, "cluster"), 2000)
    CACHES[rig.log.folder.open_files] = cache


def tier(rig, history, slot, *, retire=True):
    local = rig.log.segments[slot]
    segment = rig.log.segments[slot] = TieredSegment(rig.log.folder, history.confirmed[local.file])
    segment.txn_index = local.txn_index
    segment.file.save(segment.file.copy)
    if retire:
        Removal(segment.retire(local), 0).run()


def read_as_the_loop_does(log, offset, max_bytes, bound):
    jobs = []
    while (found := log.read(offset, max_bytes, bound, checks=jobs)) is None and jobs:
        jobs.pop()()
    return found


async def answers(log):
    async def at_once(work):
        return work()

    end = log.end_offset
    firsts = [read_as_the_loop_does(log, offset, 1, end) for offset in range(end)]
    return (
        [(each.read(), each.first_offset, each.next_offset) for each in firsts],
        [await find_time(log, NOW + each, end, at_once) for each in range(0, 1100, 37)],
        [await find_max_timestamp(log, each.next_offset, at_once) for each in firsts[::9]],
        [log.aborted_transactions(offset, offset + 5) for offset in range(end)],
        [bytes(each) for each in log.batches(0)],
    )


@pytest.mark.parametrize("seed", range(2))
async def test_it_answers_as_the_local_segment_did(rig, history, seed):
    dice = random.Random(seed)
    for number in range(80):
        values = [dice.randbytes(dice.choice([1, 50, 500])) for _ in range(dice.randint(1, 3))]
        is_open = number % 7 == 0
        fields = {"producer_id": number, "producer_epoch": 0, "base_sequence": 0} if is_open else {}
        rig.append(*values, timestamp=NOW + dice.randrange(1000), transactional=is_open, **fields)
        if number % 7 == 5:
            rig.end_transaction(number - 5, committed=dice.random() < 0.5)
        if number % 25 == 24:
            rig.log.roll()
    rig.flush()
    expected = await answers(rig.log)
    save(history, rig.log)
    for slot in (0, 2):
        tier(rig, history, slot)
    for _ in range(2):
        attach(rig, history)
        assert await answers(rig.log) == expected
        for _ in range(50):
            first, last = sorted(dice.choices(expected[0], k=2), key=lambda each: each[1])
            max_bytes = dice.randrange(1000)
            found = read_as_the_loop_does(rig.log, first[1], max_bytes, last[2])
            assert found.read() == b"".join(rig.log.batches(first[1], found.next_offset))
            assert found.size <= max(max_bytes, len(first[0])) and found.next_offset <= last[2]
        rig.restart(clean=False)
        assert [each.is_tiered for each in rig.log.segments] == [True, False, True, False]
        assert not (rig.log.notes or rig.log.losses)


def test_a_start_sorts_out_what_a_crash_or_damage_leaves(rig, history):
    rig.fill(4)
    rig.flush()
    save(history, rig.log)
    tier(rig, history, 0)
    tier(rig, history, 1, retire=False)
    rig.restart(clean=False)
    assert [each.is_tiered for each in rig.log.segments] == [True, False, False, False]
    assert [each.name for each in rig.path.glob("*.remote")] == [f"{0:020}.remote"]

    rig.stop()
    (stub,) = rig.path.glob("*.remote")
    stub.write_bytes(stub.read_bytes()[:-1])
    with pytest.raises(OSError, match="damaged"):
        rig.start()
    stub.unlink()
    assert [(each.first_offset, each.end_offset) for each in rig.start().log.losses] == [(0, 10)]


def after_each_power_cut(tmp_path, history, prepare, work):
    """Gives the rig that starts from each state which `work` may leave on the disk."""
    disk, states, dice = Disk(tmp_path / "disk"), [], random.Random(0)
    prepare(rig := Rig(tmp_path / "disk", disk).start())
    rig.flush(closing=True)
    disk.on_step = lambda _: states.append(dict(disk.nodes))
    work(rig)
    assert len(states) > 8
    for nodes in states:
        for lose in (lose_nothing, lose_all, lose_at_random(dice)):
            Disk(tmp_path / "after", cut_power(nodes, lose))
            attach(after := Rig(tmp_path / "after").start(), history)
            yield after


def test_no_power_cut_in_a_move_costs_a_record(tmp_path, history):
    def prepare(rig):
        rig.fill(2, 3)
        save(history, rig.log)

    kinds = set()
    for rig in after_each_power_cut(tmp_path, history, prepare, lambda rig: tier(rig, history, 0)):
        assert [each.offset for each in rig.records()] == list(range(6)) and not rig.log.losses
        kinds.add(is_tiered := rig.log.segments[0].is_tiered)
        suffixes = {each.suffix for each in rig.path.glob(f"{0:020}.*")}
        assert suffixes == ({".remote"} if is_tiered else {".log", ".index", ".timeindex"})
    assert kinds == {True, False}


def test_a_new_replica_gets_the_whole_point_or_copies_from_its_leader(rig, tmp_path, history):
    rig.fill(3, 2)
    save(history, rig.log)
    end = LogEnd(0, 6, None, ((0, 0),), format_snapshot(rig.log.producers), b"")
    copies, outcomes = list(history.state.copies()), set()

    def fill(replica):
        write_tiered_log(replica.log, end, copies)

    for replica in after_each_power_cut(tmp_path, history, lambda _: None, fill):
        log = replica.log
        if log.size:
            assert replica.records() == rig.records() and log.end_offset == 6 and not log.losses
        else:  # a follower goes back to where its first loss begins
            assert log.end_offset == 0 or log.losses[0].first_offset == 0
        outcomes.add(bool(log.size))
    assert outcomes == {True, False}


def test_the_cache_counts_what_it_takes_to_keep_a_tiny_piece():
    cache, kept = PieceCache(lambda run: [b"x"] * len(run), 20_000), weakref.WeakSet()
    for position in range(200):
        kept.add(read := cache.get(Piece(b"pack", position, 1, 0, 0, 0, 0, 0, 0)))
        assert read.result() == b"x"
    assert 1 < len(kept) < 20
