"""`cordwood verify`: checks a data directory's files for damage."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click
from msgspec import Struct

from broker.cleanup.explain.wording import size_text
from broker.cli.output import Exit, Failure, counted, json_option, print_json, print_table, say
from broker.cli.stored_files import INDEX_LAYOUTS, Damage, TornTail, batches_in, entries_in
from protocol.records.batch import BatchHeader, has_valid_crc
from protocol.records.record import read_records
from storage.directory.layout import META_FILE, list_partitions
from storage.log.checkpoint_format import parse_checkpoint, parse_offsets
from storage.log.epochs import EPOCHS_FILE
from storage.log.snapshots import parse_snapshot
from storage.log.topic_id import METADATA_FILE, read_topic_id
from storage.segment.index import Entry
from storage.segment.segment import INDEX, LOG, SNAPSHOT, TIME_INDEX, TXN_INDEX, parse_file_name


class Finding(Struct):
    file: str
    problem: str


class Verification(Struct):
    partitions: int = 0
    segments: int = 0
    records: int = 0
    size: int = 0
    damage: list[Finding] = []
    notes: list[Finding] = []  # what a crash or a running broker leaves, and a start puts right


@click.command("verify")
@click.argument("directory", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--deep", is_flag=True, help="Also decompress and parse every record.")
@json_option
def command(directory: Path, deep: bool, as_json: bool) -> None:
    """Check the files of a data directory, or of one partition.

    It checks every batch's CRC and offsets, the indexes, snapshots and checkpoints. It needs no
    broker and changes nothing. The exit code is 5 if anything is damaged.

    \b
    Example:
      cordwood verify cordwood-data
    """
    found = verify(directory, deep=deep)
    if as_json:
        print_json(found)
    else:
        rows = [("damage", each.file, each.problem) for each in found.damage]
        if rows := rows + [("note", each.file, each.problem) for each in found.notes]:
            print_table(["kind", "file", "problem"], rows)
        say(
            f"{counted(found.partitions, 'partition')}, {counted(found.segments, 'segment')}, "
            f"{counted(found.records, 'record')}, {size_text(found.size)}: "
            f"{counted(len(found.damage), 'problem') if found.damage else 'no damage'}.",
            bold=True,
        )
    if found.damage:
        raise click.exceptions.Exit(Exit.DAMAGED)


def verify(directory: Path, *, deep: bool = False) -> Verification:
    verifier = _Verifier(deep)
    try:
        verifier.directory(directory)
    except OSError as error:
        raise Failure(f"Cannot read {error.filename}: {error.strerror}.") from None
    return verifier.found


class _Verifier:
    def __init__(self, deep: bool) -> None:
        self.found = Verification()
        self._deep = deep
        self._next_offset = 0

    def directory(self, path: Path) -> None:
        folders = [path / str(each) for each in sorted(list_partitions(str(path)))]
        if not folders and not (path / META_FILE).exists():
            if not _segments(path):
                raise Failure(f"{path} is neither a data directory nor a partition.", Exit.USAGE)
            folders = [path]
        points: dict[str, int] = {}
        for checkpoint in sorted(path.glob("*-offset-checkpoint")):
            with self._reading(checkpoint):
                offsets = parse_offsets(checkpoint.read_bytes())
                if checkpoint.name.startswith("recovery-point"):
                    points = {str(key): offset for key, offset in offsets.items()}
        for folder in folders:
            self._partition(folder, points.get(folder.name, 0))

    def _partition(self, folder: Path, synced: int) -> None:
        self.found.partitions += 1
        self._next_offset, problems = 0, len(self.found.damage)
        segments = _segments(folder)
        for base, path in segments:
            with self._reading(path):
                self._segment(base, path, is_last=path is segments[-1][1])
        if self._next_offset < synced and len(self.found.damage) == problems:
            self._damaged(folder, f"it ends at offset {self._next_offset}, but {synced} was synced")
        self._small_file(folder / EPOCHS_FILE, parse_checkpoint)
        self._small_file(folder / METADATA_FILE, lambda _: read_topic_id(str(folder)))
        for snapshot in sorted(folder.glob(f"*{SNAPSHOT}")):
            self._small_file(snapshot, parse_snapshot)
            if (name := parse_file_name(snapshot.name)) and name[0] > self._next_offset:
                self.found.notes.append(Finding(str(snapshot), "the log ends before its offset"))

    def _segment(self, base: int, path: Path, *, is_last: bool) -> None:
        # Read before the log, so that a running broker's indexes are never ahead of it.
        offsets, times, aborts = (
            self._index(path, kind) for kind in (INDEX, TIME_INDEX, TXN_INDEX)
        )
        unmet = {position: base + offset for offset, position in offsets}
        self.found.segments += 1
        self._next_offset = max(self._next_offset, base)
        try:
            for position, header, batch in batches_in(path):
                self.found.size += len(batch)
                if problem := self._batch(header, batch):
                    self._damaged(path, f"the batch at byte {position}: {problem}")
                    unmet.pop(position, None)
                elif unmet.get(position, -1) >= header.base_offset:
                    del unmet[position]
        except TornTail as error:
            if not is_last:
                raise
            self.found.notes.append(Finding(str(path), str(error)))
            return
        if unmet:
            problem = f"no batch with offset {unmet[min(unmet)]} is at byte {min(unmet)}"
            self._damaged(path.with_suffix(INDEX), problem)
        for kind, entries, pointed in (
            (INDEX, offsets, [base + entry[0] for entry in offsets]),
            (TIME_INDEX, times, [base + entry[1] for entry in times]),
            (TXN_INDEX, [entry[3:4] for entry in aborts], [entry[3] for entry in aborts]),
        ):
            if entries != sorted(entries) or pointed != sorted(pointed):
                self._damaged(path.with_suffix(kind), "its entries are out of order")
            elif pointed and not base <= pointed[0] <= pointed[-1] < self._next_offset:
                self._damaged(path.with_suffix(kind), "an entry is outside the segment")

    def _batch(self, header: BatchHeader, batch: bytes) -> str | None:
        if not has_valid_crc(batch):
            self._next_offset = max(self._next_offset, header.base_offset + 1)
            return "its CRC is wrong"
        expected, self._next_offset = self._next_offset, header.next_offset
        if header.base_offset < expected:
            return f"it starts at offset {header.base_offset}, below {expected}"
        self.found.records += 0 if header.is_control else header.record_count
        try:
            for record in read_records(batch) if self._deep else ():
                if not header.base_offset <= record.offset <= header.last_offset:
                    return f"it holds the out-of-place offset {record.offset}"
        except ValueError as error:
            return str(error)
        return None

    def _index(self, log: Path, kind: str) -> list[Entry]:
        with self._reading(path := log.with_suffix(kind), optional=kind == TXN_INDEX):
            return list(entries_in(path, INDEX_LAYOUTS[kind]))
        return []

    def _small_file(self, path: Path, parse: Callable[[bytes], object]) -> None:
        with self._reading(path, optional=True):
            if parse(path.read_bytes()) is None:
                raise Damage("it cannot be parsed")

    @contextmanager
    def _reading(self, path: Path, *, optional: bool = False) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            if not optional:
                self.found.notes.append(Finding(str(path), "it is missing"))
        except (Damage, ValueError) as error:
            self._damaged(path, str(error))

    def _damaged(self, path: Path, problem: str) -> None:
        self.found.damage.append(Finding(str(path), problem))


def _segments(folder: Path) -> list[tuple[int, Path]]:
    names = ((parse_file_name(path.name), path) for path in folder.iterdir())
    return sorted((name[0], path) for name, path in names if name and name[1] == LOG)
