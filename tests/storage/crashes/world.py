"""A real log on a `Disk` beside its model, with every moment at which it could have crashed."""

import itertools
from typing import NamedTuple

from msgspec.structs import replace

from protocol.records.batch import LEADER_EPOCH_POSITION
from protocol.records.builder import build_batch
from protocol.records.markers import Marker, build_marker
from protocol.records.record import Record
from storage.cleanup.cleaner.pace import Pace
from storage.cleanup.cleaner.plan import plan_cleaning
from storage.cleanup.cleaner.round import Buffers, Round
from storage.cleanup.retention import Retirement, plan_retention
from storage.config import UNLIMITED
from storage.directory.directory import inspect_directory
from storage.directory.truncation import restart_at, truncate_to
from tests.storage.crashes.disk import Disk, cut_power
from tests.storage.crashes.model import Model, check, entries_of
from tests.storage.rig import NOW, PARTITION, Rig

IDEMPOTENT, TRANSACTIONAL = [1], [2, 3]  # producer ids
TINY_MAP = Buffers(map_bytes=4 * 24, chunk_bytes=200)  # holds three keys


class Moment(NamedTuple):
    step: str
    nodes: dict
    model: Model
    stopped: bool  # the closing flush is done, so the next start may be a clean one

    def with_power_cut(self, lose):
        return self._replace(nodes=cut_power(self.nodes, lose), model=self.model.after_power_cut())


class World:
    """Each action weakens the model's promises before it begins, and strengthens them after."""

    def __init__(self, root, moment=None, full=False):
        """Starts on an empty disk, or on what a crash at `moment` left, and checks the log."""
        self.moments = []
        self.model = moment.model if moment else Model(topic_id=b"1" * 16)
        self._stopped = moment.stopped if moment else False
        self._action = "start"
        self.disk = Disk(root, moment and moment.nodes, self._note)
        self.disk.full = full
        settings = {"compact": True, "segment_bytes": 420, "delete_retention_ms": 0}
        self.rig = Rig(root, self.disk, **settings)
        self._values = itertools.count(len(self.model.entries))
        self.start()

    @property
    def log(self):
        return self.rig.log

    def close(self):
        self.rig.directory.unlock()

    def now(self, step="done"):
        return Moment(f"{self._action}: {step}", dict(self.disk.nodes), self.model, self._stopped)

    def _note(self, step):
        self.moments.append(self.now(step))

    def _promise(self, **changes):
        self.model = self.model._replace(**changes)

    def do(self, action, *arguments):
        self._action = f"{action}{arguments}"
        getattr(self, action)(*arguments)
        self._note("done")

    def start(self):
        """As after `kill -9`, unless it was stopped."""
        rig, model = self.rig, self.model
        rig.open_directory()
        partitions = inspect_directory(str(rig.root)).partitions
        assert self._stopped or not (partitions and rig.directory.was_clean), "falsely clean"
        self._stopped = False
        for folder in rig.directory.leftovers():
            folder.erase()
        if PARTITION in partitions:
            assert partitions[PARTITION] not in model.deleted_ids, "a deleted topic is back"
            rig.log = rig.directory.open_log(PARTITION, rig.config, UNLIMITED, model.topic_id)
        else:
            assert model.deleting or not model.acknowledged, "the partition is gone"
            model = self.model = Model(model.topic_id, deleted_ids=model.deleted_ids)
            rig.log = rig.directory.create_log(PARTITION, model.topic_id, rig.config)
        log = self.log
        model = model.after_start(log.end_offset)
        self._promise(entries=check(log, model), acknowledged=log.end_offset, deleting=False)
        self._promise(synced=max(model.synced, log.recovery_point), cutting_to=None)
        self._promise(lowest_start=min(model.lowest_start, log.start_offset))
        log.high_watermark = log.end_offset
        rig.epoch = max((entry.epoch for entry in model.entries), default=-1) + 1
        log.assign_epoch(rig.epoch)

    def stop_and_start(self):
        self.flush(closing=True)
        self.checkpoint()
        self._stopped = True
        self.rig.directory.mark_clean()
        self.start()
        assert self.rig.directory.was_clean and not self.log.notes

    def append(self, keys, producer_id=-1, tombstone=False, codec=0):
        """One record for each letter of `keys`."""
        records = []
        for key in keys:
            number = next(self._values)
            value = None if tombstone else b"%d" % number
            records.append(Record(key.encode(), value, NOW + number + number * 7 % 5))
        fields = {}
        if producer_id >= 0:
            known = self.log.producers.by_id.get(producer_id)
            fields = {
                "producer_id": producer_id,
                "producer_epoch": 0,
                "base_sequence": known.last_sequence + 1 if known else 0,
                "transactional": producer_id in TRANSACTIONAL,
            }
        self._write(build_batch(records, codec=codec, **fields))

    def end(self, producer_id, committed):
        self._write(build_marker(producer_id, 0, Marker(committed, 0), NOW))

    def _write(self, batch):
        batch[:8] = self.log.end_offset.to_bytes(8)
        batch[LEADER_EPOCH_POSITION : LEADER_EPOCH_POSITION + 4] = self.rig.epoch.to_bytes(4)
        self._promise(entries=(*self.model.entries, *entries_of(batch)))
        if self.rig.epoch % 2:  # it leads in one epoch, and follows in the next
            self.rig.replicate(batch)
            self.log.high_watermark = self.log.end_offset
        else:
            self.rig.write(batch)
        self._promise(acknowledged=self.log.end_offset)

    def roll(self):
        self.log.roll()

    def flush(self, closing=False):
        self.rig.flush(closing)
        self._promise(synced=self.log.end_offset)

    def checkpoint(self):
        self.rig.checkpoint()
        self._promise(lowest_start=self.log.start_offset)

    def _offset_at(self, share, first):
        return first + int((self.log.end_offset - first) * share)

    def delete_records(self, share):
        offset = self._offset_at(share, self.log.start_offset)
        self._promise(highest_start=max(self.model.highest_start, offset))
        self.log.raise_start_offset(offset)
        self.checkpoint()

    def retain(self, size):
        config = replace(self.rig.config, retention_bytes=size)
        if plan_retention(self.log.summary(), config, NOW).takes_active:
            self.roll()
        self.flush()
        if count := len(plan_retention(self.log.summary(), config, NOW).expired):
            start = max(self.log.segments[count].base_offset, self.log.start_offset)
            self._promise(highest_start=max(self.model.highest_start, start))
            Retirement(self.log, count).run().run()
            self._promise(lowest_start=max(self.model.lowest_start, self.rig.bases()[0]))

    def clean(self):
        plan = plan_cleaning(self.log.summary(), self.rig.config, NOW)
        if not plan.segments:
            return
        job = Round(self.log, plan, TINY_MAP, Pace())
        if self.log.recovery_point < job.needs_synced:
            self.flush()
        self._promise(cleaned=max(self.model.cleaned, plan.first_uncleanable, plan.first_dirty))
        while new := job.stage_next():
            assert new.install()
            new.settle().run()
        job.finish()

    def truncate(self, share):
        """No leader asks for what was committed, so this stays above all that was cleaned."""
        model = self.model
        markers = [entry.offset + 1 for entry in model.entries if entry.committed is not None]
        floor = max(self.log.start_offset, model.cleaned, *(markers if model.cleaned else [0]))
        offset = self._offset_at(share, floor)
        if job := truncate_to(self.rig.directory, PARTITION, self.log, offset):
            self._cut(job, self.log.high_watermark)

    def skip_ahead(self, distance):
        """Or back, if `distance` is negative; but like `truncate`, not into what was cleaned."""
        if distance < 0 and self.model.cleaned:
            return
        offset = max(self.log.end_offset + distance, 0)
        self._cut(restart_at(self.rig.directory, PARTITION, self.log, offset), offset)
        self._promise(entries=(), cleaned=0)

    def _cut(self, job, offset):
        model, start = self.model, self.log.start_offset
        self._promise(cutting_to=offset, highest_start=max(model.highest_start, start))
        job.run()
        job.finish()
        end_offset = self.log.end_offset
        assert end_offset <= offset, "truncated records are still there"
        self._promise(
            entries=tuple(entry for entry in model.entries if entry.offset < end_offset),
            acknowledged=end_offset,
            synced=max(min(model.synced, end_offset), self.log.recovery_point),
            lowest_start=min(start, offset),
            cutting_to=None,
        )
        self.rig.epoch += 1

    def delete_and_create(self):
        old = self.model
        self._promise(deleting=True)
        folder = self.rig.directory.discard(PARTITION, self.log)
        topic_id = (int.from_bytes(old.topic_id) + 1).to_bytes(16)
        self.model = Model(topic_id, deleted_ids=old.deleted_ids | {old.topic_id})
        self.rig.log = self.rig.directory.create_log(PARTITION, topic_id, self.rig.config)
        folder.erase()
