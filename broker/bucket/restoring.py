"""Finds a point in a bucket, and turns its logs back into files. Everything here blocks."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from protocol.records.kernel import outline_batches
from storage.fs.files import Files
from storage.fs.folder import Folder, OpenFiles
from storage.log.checksummed import format_checksummed
from storage.log.epochs import EPOCHS_FILE, EpochStart, format_epochs
from storage.log.losses import LOSSES_FILE
from storage.log.manifest import MANIFEST_FILE, Listing
from storage.remote.bucket import Bucket, read_ahead
from storage.remote.errors import DamagedObject
from storage.remote.pieces import Piece, SegmentCopy, read_run, runs_of
from storage.remote.points import LogCopy, LogEnd, PointName, list_points, read_point, read_state
from storage.remote.sweep import list_packs
from storage.remote.tiered import TieredSegment, files_of_copy
from storage.segment.index import ABORT_ENTRY
from storage.segment.segment import SNAPSHOT, AbortedTransaction, Segment, file_name

# A file's name, its content, and its time if that matters. Read each before asking for the next.
Member = tuple[str, Iterable[bytes], int | None]


class Found(NamedTuple):
    """A history in the bucket."""

    cluster_id: str
    name: str
    points: list[PointName]  # the whole ones of all its brokers, oldest first
    listed: list[PointName]  # with the others


class Restorable(NamedTuple):
    time_ms: int
    node_ids: tuple[int, ...]
    rows: Mapping[str, bytes]
    logs: dict[bytes, tuple[LogEnd, LogCopy]]  # as their leaders had them


def histories_in(bucket: Bucket) -> list[Found]:
    """Those that have a whole point."""
    found = []
    for cluster_id in bucket.folders():
        for name in bucket.folders(f"{cluster_id}/points"):
            points = list_points(bucket, f"{cluster_id}/points/{name}")
            if whole := [each for each in points if each.is_whole]:
                found.append(Found(cluster_id, name, whole, points))
    return found


def newest_point(bucket: Bucket, history: Found, at_ms: int | None) -> Restorable | None:
    """The newest, up to that time, for which every broker saved its part."""
    by_time: dict[int, dict[int, PointName]] = {}
    for name in history.points:
        if at_ms is None or name.time_ms <= at_ms:
            by_time.setdefault(name.time_ms, {})[name.node_id] = name
    for time_ms, names in reversed(by_time.items()):
        node_ids = read_point(bucket, min(names.values())).node_ids
        if names.keys() == set(node_ids):
            states = [read_state(bucket, names[each], history.listed) for each in node_ids]
            logs = {id_: (log.end, log) for s in states for id_, log in s.logs.items() if log.end}
            return Restorable(time_ms, node_ids, states[0].rows, logs)
    return None


def download(
    bucket: Bucket, cluster_id: str, copies: Iterable[SegmentCopy], allow_damage: bool
) -> Iterator[bytes]:
    """Each piece, in order. One that is damaged or missing is empty, if that is allowed."""

    def read(run: list[Piece]) -> list[bytes]:
        try:
            return list(map(bytes, read_run(bucket, cluster_id, run)))
        except DamagedObject:
            if not allow_damage:
                raise
            return [read([piece])[0] for piece in run] if run[1:] else [b""]

    pieces = (piece for copy in copies for piece in copy.pieces())
    return (piece for run in read_ahead(read, runs_of(pieces)) for piece in run)


def lacking_packs(
    bucket: Bucket, cluster_id: str, copies: Mapping[str, SegmentCopy]
) -> Iterator[tuple[str, bytes]]:
    """The name of each copy that needs a pack which is gone or cut short, with that pack."""
    sizes = list_packs(bucket, cluster_id) if copies else {}
    for name, copy in copies.items():
        for piece in copy.pieces():
            if sizes.get(piece.pack, 0) < piece.position + piece.size:
                yield name, piece.pack
                break


def files_of(
    end: LogEnd, log: LogCopy, pieces: Callable[[], bytes] | None, index_interval: int
) -> Iterator[Member]:
    """Of a partition's folder. `pieces` gives the log's next one. Without it, all stay tiered."""
    copies = list(log.segments.values())
    if pieces is None and copies[-1].size:
        copies.append(SegmentCopy(end.end_offset))
    segments, nowhere = list[Segment](), Folder("", Files(), OpenFiles(0))
    for copy in copies:
        if pieces is None and copy.size:
            segments.append(TieredSegment(nowhere, copy))
            for suffix, content in files_of_copy(copy).items():
                yield file_name(copy.base_offset, suffix), [content], None
            continue
        segments.append(segment := Segment(nowhere, copy.base_offset))
        yield (
            segment.file.name,
            _batches(segment, copy, pieces, index_interval) if pieces else [],
            copy.modified_ms or None,
        )
        segment.index_max_timestamp()
        for entry in ABORT_ENTRY.iter_unpack(copy.aborts):
            segment.add_aborted(AbortedTransaction(*entry[1:]))
        for index in segment.indexes:
            if index.count or index is not segment.txn_index:
                yield index.file.name, [bytes(index.pending)], None
                index.pending.clear()
    if segments[-1].next_offset != end.end_offset:
        raise DamagedObject("of the point", f"lacks a log's records below offset {end.end_offset}")
    epochs = tuple(EpochStart(*each) for each in end.epochs)
    yield EPOCHS_FILE, [format_epochs(epochs)], None
    if end.losses:
        yield LOSSES_FILE, [end.losses], None
    if end.end_offset:
        yield MANIFEST_FILE, [format_checksummed(Listing.of(segments, epochs))], None
        yield file_name(end.end_offset, SNAPSHOT), [end.producers], None


def _batches(
    segment: Segment, copy: SegmentCopy, pieces: Callable[[], bytes], interval: int
) -> Iterator[bytes]:
    for piece in copy.pieces():
        if data := pieces():
            for batch in outline_batches(data, segment.size - segment.indexed_position, interval):
                segment.track(*batch, interval)
        else:  # zeros, which `verify` and the broker find as they find any damage
            segment.track(piece.next_offset - 1, piece.max_timestamp, piece.size, interval)
        yield data or bytes(piece.size)
