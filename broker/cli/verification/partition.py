"""Checks one partition's files, as they will be once a start has replayed the journal."""

from pathlib import Path

from broker.cli.stored_files import INDEX_LAYOUTS, Damage, TornTail, batches_in, entries_in
from broker.cli.verification.findings import Verification, read_if_there
from protocol.records.batch import BatchHeader, has_valid_crc
from protocol.records.record import read_records
from storage.journal.frames import Extent
from storage.log.checkpoint_format import Offsets
from storage.log.checksummed import parse_checksummed
from storage.log.epochs import EPOCHS_FILE, NO_EPOCH, LeaderEpochs, parse_epochs
from storage.log.losses import LOSSES_FILE, parse_losses
from storage.log.manifest import MANIFEST_FILE, Listing
from storage.log.snapshots import parse_snapshot
from storage.log.swap import SWAP
from storage.log.topic_id import METADATA_FILE, read_topic_id
from storage.recovery.scrub import AbortFinder
from storage.remote.pieces import parse_copy
from storage.segment.index import Entry
from storage.segment.segment import (
    INDEX,
    LOG,
    REMOTE,
    SNAPSHOT,
    TIME_INDEX,
    TXN_INDEX,
    file_name,
    parse_file_name,
)


def segments_in(folder: Path, suffix: str = LOG) -> dict[int, Path]:
    """By offset, in order."""
    names = ((parse_file_name(path.name), path) for path in sorted(folder.iterdir()))
    return {name[0]: path for name, path in names if name and name[1] == suffix}


class PartitionCheck:
    def __init__(
        self,
        folder: Path,
        found: Verification,
        had: Offsets,
        journal: list[Extent],
        *,
        was_clean: bool,
        deep: bool,
    ) -> None:
        self._folder, self._found, self._had, self._journal = folder, found, had, journal
        self._was_clean, self._deep = was_clean, deep
        self._next_offset = 0
        self._aborts = AbortFinder()
        self._listing, self._epochs = Listing(), LeaderEpochs()
        self._snapshot_offset = 0  # above it, a start rebuilds the indexes and the epochs

    def run(self) -> None:
        found, folder = self._found, self._folder
        found.partitions += 1
        self._read_small_files()
        durable = max(self._had.durable, self._listing.end_offset, self._snapshot_offset)
        listed_ends = {each.base_offset: each.next_offset for each in self._listing.segments}
        bases = sorted({*segments_in(folder), *(extent.base_offset for extent in self._journal)})
        ranges, problems = [], len(found.damage)
        tiered = segments_in(folder, REMOTE)
        for base in sorted({*bases, *tiered}):
            if base not in bases:
                with found.reading(tiered[base]):
                    ranges.append((base, self._tiered(base, tiered[base])))
                continue
            with found.reading(path := folder / file_name(base, LOG)):
                self._segment(base, path, durable, listed_ends.get(base))
                ranges.append((base, self._next_offset))
        if len(found.damage) == problems:
            self._look_for_gaps(ranges, durable)

    def _read_small_files(self) -> None:
        found, folder = self._found, self._folder
        for loss in parse_losses(read_if_there(folder / LOSSES_FILE)):
            found.add(folder / LOSSES_FILE, str(loss))
        if (folder / METADATA_FILE).exists() and not read_topic_id(str(folder)):
            is_synced = self._was_clean or (folder / MANIFEST_FILE).exists()
            found.add(folder / METADATA_FILE, "it cannot be parsed", is_damage=is_synced)
        snapshots = segments_in(folder, SNAPSHOT)
        for offset, path in snapshots.items():
            with found.reading(path, optional=True):
                if parse_snapshot(path.read_bytes()) is None:
                    is_synced = self._was_clean or offset < max(snapshots)
                    found.add(path, "it cannot be parsed", is_damage=is_synced)
                else:
                    self._snapshot_offset = offset
        with found.reading(path := folder / EPOCHS_FILE, optional=True):
            self._epochs = parse_epochs(path.read_bytes())
        with found.reading(path := folder / MANIFEST_FILE, optional=True):
            self._listing = parse_checksummed(path.read_bytes(), Listing)
            if self._listing.end_offset >= self._snapshot_offset:
                self._epochs = LeaderEpochs(self._listing.epochs)
        for listed in self._listing.segments:
            path = folder / file_name(listed.base_offset, TXN_INDEX)
            is_wrong = listed.aborts_in(read_if_there(path) or b"") is None
            if is_wrong and listed.next_offset <= self._snapshot_offset and self._is_at_rest():
                found.add(path, "it is missing, or lacks the entries that it had")

    def _is_at_rest(self) -> bool:
        """False amid a cleaning, or if a running broker has changed the segments meanwhile."""
        if any(self._folder.glob(f"*{SWAP}")):
            return False
        content = read_if_there(self._folder / MANIFEST_FILE)
        return not self._listing.segments or (
            content is not None and parse_checksummed(content, Listing) == self._listing
        )

    def _look_for_gaps(self, ranges: list[tuple[int, int]], durable: int) -> None:
        start = self._had.start or 0
        gaps = [gap for gap in self._listing.absent_from(ranges) if gap[1] > start]
        if not self._is_at_rest():
            return
        for first, end in gaps:
            self._found.add(self._folder, f"offsets {first} to {end - 1} are missing")
        if not gaps and max(self._next_offset, start) < durable:
            problem = f"the log ends before offset {durable}, which was synced"
            self._found.add(self._folder, problem)

    def _tiered(self, base: int, path: Path) -> int:
        """Its batches are checked whenever they are read. Returns the offset after them."""
        self._next_offset = parse_copy(path.read_bytes(), base).next_offset
        self._found.segments += 1
        self._aborts = AbortFinder()
        return self._next_offset

    def _segment(self, base: int, path: Path, durable: int, listed_end: int | None) -> None:
        # Read before the log, so that a running broker's indexes are never ahead of it.
        indexes = {kind: self._index(path, kind) for kind in (INDEX, TIME_INDEX, TXN_INDEX)}
        unmet = {position: base + offset for offset, position in indexes[INDEX]}
        markers = {entry[3] for entry in indexes[TXN_INDEX]}
        found, problems = self._found, len(self._found.damage)
        found.segments += 1
        self._next_offset = max(self._next_offset, base)
        extents = sorted(extent for extent in self._journal if extent.base_offset == base)
        try:
            for position, header, batch in batches_in(path, extents):
                found.size += len(batch)
                is_synced = self._was_clean or self._next_offset < durable
                if problem := self._batch(header, batch, listed_end):
                    is_damage = is_synced or has_valid_crc(batch)  # or else it may be torn
                    found.add(path, f"the batch at byte {position}: {problem}", is_damage=is_damage)
                    unmet.pop(position, None)
                    continue
                if unmet.get(position, -1) >= header.base_offset:
                    del unmet[position]
                for offset in self._aborts.markers_in(batch) if header.is_transactional else ():
                    if offset < self._snapshot_offset and offset not in markers:
                        problem = f"it lacks the abort at offset {offset}"
                        index = path.with_suffix(TXN_INDEX)
                        found.add(index, problem, is_damage=self._is_at_rest())
        except Damage as error:
            is_torn = isinstance(error, TornTail) or not self._was_clean
            lacks = (
                f"; all below offset {durable} was synced" if self._next_offset < durable else ""
            )
            found.add(path, f"{error}{lacks}", is_damage=bool(lacks) or not is_torn)
            return
        if len(found.damage) == problems:
            self._check_indexes(base, path, indexes, unmet)

    def _check_indexes(
        self, base: int, path: Path, indexes: dict[str, list[Entry]], unmet: dict[int, int]
    ) -> None:
        """`unmet` has the offsets of the entries that no batch has matched, by position."""
        found = self._found
        is_synced = self._was_clean or base < self._next_offset <= self._snapshot_offset
        if unmet:
            problem = f"no batch with offset {unmet[min(unmet)]} is at byte {min(unmet)}"
            found.add(path.with_suffix(INDEX), problem, is_damage=is_synced)
        offsets, times, aborts = indexes.values()
        for kind, entries, pointed in (
            (INDEX, offsets, [base + entry[0] for entry in offsets]),
            (TIME_INDEX, times, [base + entry[1] for entry in times]),
            (TXN_INDEX, [entry[3:4] for entry in aborts], [entry[3] for entry in aborts]),
        ):
            index = path.with_suffix(kind)
            if entries != sorted(entries) or pointed != sorted(pointed):
                found.add(index, "its entries are out of order", is_damage=is_synced)
            elif pointed and not base <= pointed[0] <= pointed[-1] < self._next_offset:
                found.add(index, "an entry is outside the segment", is_damage=is_synced)

    def _batch(self, header: BatchHeader, batch: bytes, listed_end: int | None) -> str | None:
        if not has_valid_crc(batch):
            self._next_offset += 1
            return "its CRC is wrong"
        expected, self._next_offset = self._next_offset, header.next_offset
        if header.base_offset < expected:
            return f"it starts at offset {header.base_offset}, below {expected}"
        if listed_end and expected < listed_end < header.next_offset:
            return f"it ends at offset {header.last_offset}, past {listed_end - 1}"
        if header.base_offset < self._snapshot_offset:
            epoch = self._epochs.epoch_at(header.base_offset)
            if epoch != header.leader_epoch and NO_EPOCH not in (epoch, header.leader_epoch):
                return f"it has leader epoch {header.leader_epoch}, where the log has {epoch}"
        self._found.records += 0 if header.is_control else header.record_count
        try:
            for record in read_records(batch) if self._deep else ():
                if not header.base_offset <= record.offset <= header.last_offset:
                    return f"it holds the out-of-place offset {record.offset}"
        except ValueError as error:
            return str(error)
        return None

    def _index(self, log: Path, kind: str) -> list[Entry]:
        is_optional = kind == TXN_INDEX or not log.exists()
        with self._found.reading(path := log.with_suffix(kind), optional=is_optional):
            return list(entries_in(path, INDEX_LAYOUTS[kind]))
        return []
