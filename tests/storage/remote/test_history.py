"""Points, packs and their removal, with a crash at every request."""

import shutil
from contextlib import suppress
from itertools import count

import pytest

from harness.segments import stored_bytes
from storage.cleanup.retention import Retirement
from storage.log.swap import Replacement
from storage.remote import copier
from storage.remote.bucket import Bucket
from storage.remote.copier import Source
from storage.remote.errors import DamagedObject
from storage.remote.history import History
from storage.remote.points import LogEnd, list_points, read_state
from storage.remote.sweep import list_packs
from tests.storage.rig import Rig, batch_of


class Crash(Exception):
    pass


class CrashingBucket(Bucket):
    """Stops just before a change or just after it, and deletes one object at a time."""

    steps_left = -1

    def put(self, name, content):
        self._step()
        super().put(name, content)
        self._step()

    def delete(self, names):
        for name in names:
            self._step()
            super().delete([name])

    def _step(self):
        self.steps_left -= 1
        if self.steps_left == 0:
            raise Crash


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    monkeypatch.setattr(copier, "PACK_BYTES", 300)
    monkeypatch.setattr(copier, "PIECE_BYTES", 200)
    monkeypatch.setattr("storage.remote.bucket._sync", lambda *_: None)
    return CrashingBucket((tmp_path / "bucket").as_uri())


def opened(bucket, node_id=1):
    history = History(bucket, "cluster", "history", node_id)
    history.open(None)
    return history


def save(history, log, *, follows=False, is_erased=False, **options):
    end = None if follows else LogEnd(log.start_offset, log.end_offset, None, (), b"", b"")
    segments = history.copier.segments_of(log.segments)
    source = Source(log.id, "events", end, log.end_offset, segments, follows, is_erased)
    history.save(history.last_ms + 1, {"row": b"%d" % log.end_offset}, [source], (1,), **options)


def content_at(bucket, name):
    state = read_state(bucket, name, list_points(bucket, name.folder))
    pieces = (piece for copy in state.copies() for piece in copy.pieces())
    return b"".join(piece.read(bucket, "cluster") for piece in pieces)


def sweep(history):
    history.sweep.remove_points(history.last_ms)
    return history.sweep.remove_packs()


@pytest.mark.parametrize("restarts", [True, False], ids=["crash", "failed request"])
def test_the_newest_point_is_whole_after_every_step(bucket, tmp_path, restarts):
    def work():
        for number in range(3):
            rig.fill(2, 2)
            if number == 2:
                Retirement(rig.log, 2).run().run()
            had.append(stored_bytes(rig.path))
            leaving = set(list(list_packs(bucket, "cluster"))[:2]) if number == 2 else ()
            save(history, rig.log, new_chain=number == 2, leaving=leaving)
            del had[:-1]
        sweep(history)

    for step in count(1):
        for name in ("bucket", "data"):
            shutil.rmtree(tmp_path / name, ignore_errors=True)
        bucket.steps_left = -1
        rig, history, had = Rig(tmp_path / "data").start(), opened(bucket), [b""]
        bucket.steps_left = step
        with suppress(Crash):
            work()
            break
        assert content_at(bucket, list_points(bucket, history.folder)[-1]) in had

        if restarts:
            rig.restart()
            history = opened(bucket)
        rig.fill(1, 1)
        save(history, rig.log)
        assert content_at(bucket, history.last) == stored_bytes(rig.path)
        save(history, rig.log, new_chain=True)
        used = {piece.pack for copy in history.state.copies() for piece in copy.pieces()}
        assert sweep(history).keys() == used  # and nothing that the crash left
        assert list_points(bucket, history.folder) == [history.last]
        assert content_at(bucket, history.last) == stored_bytes(rig.path)
    assert step > 15


def test_a_sweep_spares_packs_whose_point_is_on_its_way(bucket, rig):
    first, second = opened(bucket), opened(bucket, 2)
    rig.fill(1)
    bucket.steps_left = 5
    with pytest.raises(Crash):
        save(first, rig.log)
    sent = list_packs(bucket, "cluster")
    save(second, rig.log)
    assert sent and sent.keys() < sweep(second).keys()


def test_a_follower_sends_only_what_its_leader_has_cut_differently(bucket, rig, tmp_path):
    leader, follower, replica = opened(bucket), opened(bucket, 2), Rig(tmp_path / "other").start()
    rig.fill(1, 20)
    for number, batch in enumerate(rig.log.batches(0)):
        if number == 7:
            replica.log.roll()
        replica.replicate(bytearray(batch))
    save(leader, rig.log)
    sent = sum(list_packs(bucket, "cluster").values())
    save(follower, replica.log, follows=True, peer_ids=[1])
    assert 0 < sum(list_packs(bucket, "cluster").values()) - sent <= copier.PIECE_BYTES
    leader.save(leader.last_ms + 1, {}, [], (1,), new_chain=True)
    sweep(leader)
    assert content_at(bucket, follower.last) == stored_bytes(rig.path)


@pytest.mark.parametrize("restarts", [False, True])
def test_a_rewrite_that_keeps_every_size_is_sent(bucket, rig, restarts):
    rig.append(b"private")
    rig.fill(2)
    save(history := opened(bucket), rig.log)
    new = Replacement(rig.log, rig.log.segments[:1])
    new.append((first := batch_of(b"nothing")) + rig.file(0).read_bytes()[len(first) :])
    new.stage()
    assert new.install()
    new.settle().run()
    if restarts:
        rig.restart()
        history = opened(bucket)
    save(history, rig.log, is_erased=restarts)
    assert content_at(bucket, history.last) == stored_bytes(rig.path)


@pytest.mark.parametrize("peer_ids", [[], [2]], ids=["alone", "with a follower"])
def test_many_small_pieces_become_few(bucket, rig, monkeypatch, peer_ids):
    monkeypatch.setattr(copier, "SMALL_PIECES", 4)
    monkeypatch.setattr(copier, "PIECE_BYTES", 1 << 20)
    history, follower = opened(bucket), opened(bucket, 2)
    for _ in range(20):
        rig.fill(1, 1)
        save(follower, rig.log, follows=True, peer_ids=[1])
        save(history, rig.log, peer_ids=peer_ids)
        assert max(next(each.state.copies()).count for each in (history, follower)) <= 4
        assert content_at(bucket, history.last) == stored_bytes(rig.path)


def test_nothing_stays_of_a_broker_that_has_left_or_of_a_write_that_was_cut(bucket, rig, tmp_path):
    staying, leaving = opened(bucket), opened(bucket, 2)
    rig.fill(1)
    save(leaving, rig.log)
    packs = tmp_path / "bucket/cluster/packs"
    (unfinished := packs / f"{next(packs.iterdir()).name}#1").write_bytes(b"records")
    opened(bucket)
    assert unfinished.exists()  # its writer may be at work
    opened(bucket, 2)
    assert not unfinished.exists()
    for members, before_ms, stays in (({1, 2}, 9, True), ({1}, 1, True), ({1}, 9, False)):
        staying.sweep.remove_brokers(members, before_ms)
        assert bool(staying.sweep.remove_packs()) == stays


def test_a_peer_may_remove_its_old_points_during_a_sweep(bucket, rig, monkeypatch):
    sweeping, peer = opened(bucket), opened(bucket, 2)
    rig.fill(1)
    save(peer, rig.log)
    list_all = bucket.sizes

    def list_and_be_overtaken(prefix, after=None):
        found = list_all(prefix, after)
        if prefix == "cluster/points":
            monkeypatch.setattr(bucket, "sizes", list_all)
            save(peer, rig.log, new_chain=True)
            peer.sweep.remove_points(peer.last_ms)
        return found

    monkeypatch.setattr(bucket, "sizes", list_and_be_overtaken)
    assert sweeping.sweep.remove_packs()
    assert content_at(bucket, peer.last) == stored_bytes(rig.path)

    save(peer, rig.log)
    bucket.put(str(peer.last), b"garbled")
    with pytest.raises(DamagedObject):
        sweeping.sweep.remove_packs()
