"""Every kind of offset lookup against a list of records, while the log is cut and cleaned."""

import random

import pytest

from protocol.records.batch import read_header
from protocol.records.builder import build_batch
from protocol.records.compression import Codec
from protocol.records.record import Record, read_records
from storage.log.epochs import NO_EPOCH
from tests.storage.cleanup.cleaner.jobs import clean, configure, expire, plan_for
from tests.storage.lookups import find_max_timestamp, find_time
from tests.storage.rig import NOW

SPREAD = 12  # of timestamps around their trend, so that there are ties and steps back


class Model:
    def __init__(self, rig, seed):
        self.rig, self.dice = rig, random.Random(seed)
        self.epochs = []  # of every offset that was ever written
        self.start = 0
        self.open_since = None  # the first offset of the one transaction that may be open

    def step(self):
        steps = {self.write: 12, self.transact: 3, self.elect: 1, self.trim: 1, self.retain: 1}
        steps |= {self.compact: 2, self.restart: 1}
        self.dice.choices(list(steps), list(steps.values()))[0]()
        self.epochs += [self.rig.epoch] * (self.rig.log.end_offset - len(self.epochs))

    def write(self, **fields):
        dice, trend = self.dice, NOW - 150 + len(self.epochs)
        records = [
            Record(b"%d" % dice.randrange(12), b"v", trend + dice.randrange(SPREAD))
            for _ in range(dice.randint(1, 4))
        ]
        self.rig.write(build_batch(records, codec=dice.choice(list(Codec)), **fields))

    def transact(self):
        if self.open_since is None:
            self.open_since = first = len(self.epochs)
            self.write(producer_id=first, producer_epoch=0, base_sequence=0, transactional=True)
        else:
            self.rig.end_transaction(self.open_since, self.dice.random() < 0.5)
            self.open_since = None

    def elect(self):
        self.rig.epoch += self.dice.randint(1, 2)
        self.write()

    def trim(self):
        self.start = self.dice.randint(self.start, len(self.epochs))
        self.rig.log.raise_start_offset(self.start)
        self.rig.checkpoint()

    def retain(self):
        configure(self.rig, retention_bytes=self.dice.randrange(1500))
        expire(self.rig)
        self.start = max(self.start, self.rig.bases()[0])

    def compact(self):
        self.rig.log.roll()
        if plan_for(self.rig).trigger:
            clean(self.rig)

    def restart(self):
        self.rig.restart(clean=self.dice.random() < 0.5)
        self.rig.log.high_watermark = len(self.epochs)

    def check(self):
        log, end = self.rig.log, len(self.epochs)
        stable = end if self.open_since is None else max(self.open_since, self.start)
        assert (log.start_offset, log.last_stable_offset) == (self.start, stable)
        batches = list(log.batches(0))
        stored = [(r.offset, r.timestamp) for batch in batches for r in read_records(batch)]
        boundaries = [read_header(batch).last_offset + 1 for batch in batches]
        for bound in {end, stable, self.dice.choice(boundaries or [end])}:
            self.check_times([each for each in stored if self.start <= each[0] < bound], bound)
        self.check_epochs()

    def check_times(self, records, bound):
        greatest = max(records, key=lambda record: record[1], default=None)
        assert find_max_timestamp(self.rig.log, bound) == greatest
        times = [time for _, time in self.dice.sample(records, min(len(records), 3))]
        for time in (0, NOW + 1000, *times, *(each + 1 for each in times)):
            first = next((record for record in records if record[1] >= time), None)
            assert find_time(self.rig.log, time, bound) == first

    def check_epochs(self):
        log, end = self.rig.log, len(self.epochs)
        kept = self.epochs[self.start :]
        assert [log.epochs.epoch_at(offset) for offset in range(self.start, end)] == kept
        for epoch in range(kept[0], kept[-1] + 1) if kept else ():
            earlier = [each for each in kept if each <= epoch]
            assert log.end_of_epoch(epoch) == (earlier[-1], self.start + len(earlier))
        assert log.end_of_epoch(self.rig.epoch + 1) == (NO_EPOCH, -1)


@pytest.mark.parametrize("seed", range(8))
def test_lookups_agree_with_a_scan(start, seed):
    model = Model(start(segment_bytes=900, compact=True), seed)
    for _ in range(100):
        model.step()
        model.check()
