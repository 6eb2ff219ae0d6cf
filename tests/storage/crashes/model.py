"""What a log was given and what it promised, and the checks of a real log against that."""

from typing import NamedTuple

from protocol.records.batch import iter_batches, read_header
from protocol.records.markers import read_marker
from protocol.records.record import read_records
from storage.log.notes import Finding
from tests.storage.lookups import find_time


class Entry(NamedTuple):
    """A record, or a transaction's marker."""

    offset: int
    epoch: int
    key: bytes | None
    value: bytes | None
    producer_id: int = -1
    sequence: int = -1
    transactional: bool = False
    committed: bool | None = None  # set for a marker


class Model(NamedTuple):
    topic_id: bytes
    entries: tuple[Entry, ...] = ()  # all that may be in the log
    acknowledged: int = 0  # what lies below this outlasts the process
    synced: int = 0  # and below this, the power
    lowest_start: int = 0
    highest_start: int = 0
    cleaned: int = 0  # compaction may have taken records below it
    cutting_to: int | None = None  # a prefix is left; if it is empty, the start may fall
    deleting: bool = False  # so it is there whole, or not at all
    deleted_ids: frozenset[bytes] = frozenset()

    def after_power_cut(self):
        return self._replace(acknowledged=self.synced)

    def after_start(self, end_offset):
        """A cut that was under way may have got as far as `end_offset`, but not past its goal."""
        if self.cutting_to is None:
            return self
        kept = max(end_offset, self.cutting_to)
        return self._replace(
            acknowledged=min(self.acknowledged, kept), synced=min(self.synced, kept)
        )


def entries_of(batch):
    header = read_header(batch)
    common = {"producer_id": header.producer_id, "transactional": header.is_transactional}
    if header.is_control:
        committed = read_marker(batch).committed
        return [
            Entry(
                header.base_offset, header.leader_epoch, None, None, committed=committed, **common
            )
        ]
    first_sequence = header.base_sequence - header.base_offset
    return [
        Entry(
            record.offset,
            header.leader_epoch,
            record.key,
            record.value,
            sequence=first_sequence + record.offset if header.producer_id >= 0 else -1,
            **common,
        )
        for record in read_records(batch)
    ]


def consume(log):
    """Everything, and what a read_committed consumer is shown, through the calls a fetch makes."""
    found, shown, offset = [], [], log.start_offset
    while fetched := log.read(offset, 200, log.end_offset):
        aborts = log.aborted_transactions(fetched.first_offset, fetched.next_offset)
        for entry in (e for batch in iter_batches(fetched.read()) for e in entries_of(batch)):
            if entry.offset < offset:
                continue
            found.append(entry)
            hidden = entry.transactional and (
                entry.offset >= log.producers.open_transactions.get(entry.producer_id, 2**63)
                or any(p == entry.producer_id and a <= entry.offset < z for p, a, z, _ in aborts)
            )
            if entry.committed is None and not hidden:
                shown.append(entry)
        offset = fetched.next_offset
    return found, shown


def committed_among(entries):
    outcomes, committed = {}, []
    for entry in reversed(entries):
        if entry.committed is not None:
            outcomes[entry.producer_id] = entry.committed
        elif not entry.transactional or outcomes.get(entry.producer_id):
            committed.append(entry)
    return committed[::-1]


def table_of(entries):
    latest = {entry.key: entry.value for entry in entries}
    return {key: value for key, value in latest.items() if value is not None}


def check(log, model):
    """Returns the entries that are now the log's history."""
    start = log.start_offset
    emptied = start == log.end_offset == model.cutting_to
    assert start >= model.lowest_start or emptied, "deleted records are back"
    assert start <= model.highest_start, "the start offset is too high"
    assert log.end_offset >= model.acknowledged, "promised offsets would repeat"
    assert start <= log.high_watermark <= log.end_offset >= log.recovery_point
    assert (log.cleaner_offset or 0) <= model.cleaned, "dirty records count as clean"
    assert Finding.QUARANTINED not in [note.finding for note in log.notes], "a crash left damage"

    found, shown = consume(log)
    present = set(found)
    assert found == [e for e in model.entries if e in present], "a record was never written there"
    history = [e for e in model.entries if e.offset < model.acknowledged or e in present]
    owed = [entry for entry in history if entry.offset >= max(start, model.cleaned)]
    assert present.issuperset(owed), "a promised record is missing"
    committed = [entry for entry in committed_among(history) if entry.offset >= start]
    assert set(shown) <= set(committed), "a record that was not committed is shown"
    assert shown == [e for e in committed if e in present], "a committed record is hidden"
    assert table_of(shown) == table_of(committed), "a key has the wrong value"

    for entry in found:
        assert log.epochs.epoch_at(entry.offset) == entry.epoch, "a leader epoch is wrong"
    latest = {entry.producer_id: entry for entry in history if entry.sequence >= 0}
    for producer_id, entry in latest.items():
        if entry.offset >= start:
            producer = log.producers.by_id.get(producer_id)
            assert producer and producer.last_sequence == entry.sequence, "a producer is forgotten"
    _check_time_index(log)
    assert not any(segment.index_faults for segment in log.segments), "an index is wrong"
    assert not log.losses, "it reports a loss"
    return tuple(history)


def _check_time_index(log):
    start = log.start_offset
    records = [r for batch in log.batches(0) for r in read_records(batch) if r.offset >= start]
    for target in {record.timestamp for record in records[::-4]}:
        expected = next((r.offset, r.timestamp) for r in records if r.timestamp >= target)
        assert find_time(log, target, log.end_offset) == expected, "a time is lost"
