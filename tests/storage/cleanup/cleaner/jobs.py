"""Retention, compaction and erasing on a rig, step by step as the broker runs them."""

from msgspec.structs import replace

from protocol.records.batch import read_header
from protocol.records.builder import build_batch
from protocol.records.filter_rules import SLOT_BYTES
from protocol.records.record import Record
from storage.cleanup.cleaner.erasure import Erasure, Fingerprint
from storage.cleanup.cleaner.pace import Pace
from storage.cleanup.cleaner.plan import plan_cleaning
from storage.cleanup.cleaner.round import Buffers, Round
from storage.cleanup.retention import Retirement, may_expire, plan_retention
from tests.storage.rig import NOW


def configure(rig, **settings):
    rig.config = replace(rig.config, **settings)
    rig.log.configure(rig.config)


def put(rig, *entries, timestamp=NOW, **fields):
    """One batch. "k=v" is a record, "k" a tombstone, and "=v" has no key."""
    records = []
    for entry in entries:
        key, has_value, value = entry.encode().partition(b"=")
        records.append(Record(key or None, value if has_value else None, timestamp))
    return rig.write(build_batch(records, **fields))


def put_in_transaction(rig, producer_id, *entries, **fields):
    producer = rig.log.producers.by_id.get(producer_id)
    sequence = producer.last_sequence + 1 if producer else 0
    fields |= {"producer_id": producer_id, "producer_epoch": 0, "base_sequence": sequence}
    return put(rig, *entries, transactional=True, **fields)


def headers(rig):
    return [read_header(batch) for batch in rig.log.batches(0)]


def plan_for(rig, horizons=None):
    return plan_cleaning(rig.log.summary(), rig.log.config, rig.clock.now_ms(), horizons)


def prepare_round(rig, keys=1000, chunk_bytes=4096, pace=None, **options):
    """`keys` is how many the offset map holds."""
    buffers = Buffers((keys + 1) * SLOT_BYTES, 1.0, chunk_bytes)
    return Round(rig.log, plan_for(rig), buffers, pace or Pace(), **options)


def carry_out(rig, job):
    rig.flush()
    while new := job.stage_next():
        assert new.install()
        new.settle().run()
    job.finish()
    return job


def clean(rig, roll=True, **options):
    if roll:
        rig.log.roll()
    return carry_out(rig, prepare_round(rig, **options))


def erase(rig, key, end_offset=None):
    rig.log.roll()
    end_offset = rig.log.end_offset if end_offset is None else end_offset
    return carry_out(rig, Erasure(rig.log, Fingerprint.of(key), end_offset, Pace()))


def expire(rig):
    """Returns why each segment went."""
    plan = plan_retention(rig.log.summary(), rig.log.config, rig.clock.now_ms())
    assert may_expire(rig.log, rig.clock.now_ms()) or not plan.expired
    if plan.takes_active:
        rig.log.roll()
    rig.flush()
    Retirement(rig.log, len(plan.expired)).run().run()
    return [verdict.reason for verdict in plan.expired]
