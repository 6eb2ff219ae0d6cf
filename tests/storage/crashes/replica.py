"""A real log beside its model, and all that a broker does to one log."""

import itertools

from msgspec.structs import replace

from protocol.records.builder import build_batch
from protocol.records.kernel import stamp
from protocol.records.markers import Marker, build_marker
from protocol.records.record import Record
from storage.cleanup.cleaner.pace import Pace
from storage.cleanup.cleaner.plan import plan_cleaning
from storage.cleanup.cleaner.round import Buffers, Round
from storage.cleanup.retention import Retirement, plan_retention
from storage.config import UNLIMITED
from storage.directory.directory import inspect_directory
from storage.directory.truncation import restart_at, truncate_to
from storage.log.log import log_id
from tests.storage.crashes.model import Model, check, entries_of
from tests.storage.rig import NOW, PARTITION, Rig

IDEMPOTENT, TRANSACTIONAL = [1], [2, 3]  # producer ids
TINY_MAP = Buffers(map_bytes=4 * 24, chunk_bytes=200)  # holds three keys


def new_model(old=None):
    if old is None:
        return Model(topic_id=b"1" * 16)
    topic_id = (int.from_bytes(old.topic_id) + 1).to_bytes(16)
    return Model(topic_id, deleted_ids=old.deleted_ids | {old.topic_id})


class Replica:
    """Each action weakens the model's promises before it begins, and strengthens them after."""

    def __init__(self, root, disk, index, model, release):
        """`release(log, below)` frees the journal of segments that are about to change."""
        self.model = model
        self.rig = Rig(root, disk, compact=True, segment_bytes=420, delete_retention_ms=0)
        self._key = PARTITION._replace(partition=index)
        self._release = release
        self._values = itertools.count(len(model.entries))

    @property
    def log(self):
        return self.rig.log

    def _promise(self, **changes):
        self.model = self.model._replace(**changes)

    def open(self, directory):
        rig, model = self.rig, self.model
        rig.directory = directory
        partitions = inspect_directory(str(rig.root)).partitions
        in_journal = directory.journal.holds(log_id(model.topic_id, self._key.partition))
        if self._key in partitions or (in_journal and not model.deleting):
            assert partitions.get(self._key) not in model.deleted_ids, "a deleted topic is back"
            rig.log = directory.open_log(self._key, rig.config, UNLIMITED, model.topic_id)
        else:
            assert model.deleting or not model.acknowledged, "the partition is gone"
            blank = Model(model.topic_id, deleted_ids=model.deleted_ids)
            model = self.model = new_model(model) if model.deleting else blank
            rig.log = directory.create_log(self._key, model.topic_id, rig.config)
        log = self.log
        model = model.after_start(log.end_offset)
        self._promise(entries=check(log, model), acknowledged=log.end_offset, deleting=False)
        self._promise(synced=max(model.synced, log.recovery_point), cutting_to=None)
        self._promise(lowest_start=min(model.lowest_start, log.start_offset))
        log.high_watermark = log.end_offset
        rig.epoch = max((entry.epoch for entry in model.entries), default=-1) + 1
        log.epochs.assign(rig.epoch, log.end_offset)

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

    def append_past_the_journal(self, keys):
        """As a write that is too large for it does."""
        self.log.configure(replace(self.rig.config, write_caching=True))
        self.append(keys)
        self.log.configure(self.rig.config)

    def end(self, producer_id, committed):
        self._write(build_marker(producer_id, 0, Marker(committed, 0), NOW))

    def _write(self, batch):
        stamp(batch, self.log.end_offset, self.rig.epoch)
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

    def sync(self):
        """After the journal's commit."""
        if self.log.durability.synced_offset < self.log.end_offset:
            self.flush()
        self._promise(synced=self.log.end_offset)

    def checkpoint(self):
        if job := self.rig.directory.prepare_checkpoint({self._key: self.log}):
            job.run()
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
            self._release(self.log, self.log.segments[count].base_offset)
            Retirement(self.log, count).run().run()
            self._promise(lowest_start=max(self.model.lowest_start, self.rig.bases()[0]))

    def clean(self):
        plan = plan_cleaning(self.log.summary(), self.rig.config, NOW)
        if not plan.segments:
            return
        job = Round(self.log, plan, TINY_MAP, Pace())
        if self.log.recovery_point < job.needs_synced:
            self.flush()
        self._release(self.log, min(job.needs_synced, self.log.segments[-1].base_offset))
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
        self._release(self.log, UNLIMITED)
        if job := truncate_to(self.rig.directory, self._key, self.log, offset):
            self._cut(job, self.log.high_watermark)

    def skip_ahead(self, distance):
        """Or back, if `distance` is negative; but like `truncate`, not into what was cleaned."""
        if distance < 0 and self.model.cleaned:
            return
        offset = max(self.log.end_offset + distance, 0)
        self._release(self.log, UNLIMITED)
        self._cut(restart_at(self.rig.directory, self._key, self.log, offset), offset)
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
        folder = self.rig.directory.discard(self._key, self.log)
        self.model = new_model(old)
        self.rig.log = self.rig.directory.create_log(
            self._key, self.model.topic_id, self.rig.config
        )
        folder.erase()
