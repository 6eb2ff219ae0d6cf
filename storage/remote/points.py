"""A point: one broker's metadata and logs at one instant.

Points come in chains. The first of a chain says everything, and each later one what has changed.
The object is a format byte, a CRC-32C of its name and the rest, and the rest: zlib of MessagePack.
"""

import re
import zlib
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, TypeVar

from msgspec import DecodeError, Struct, msgpack
from msgspec.structs import replace

from protocol.records.batch import crc32c
from storage.remote.bucket import Bucket, read_ahead
from storage.remote.errors import BucketError, DamagedObject
from storage.remote.pieces import SegmentCopy

K = TypeVar("K")
V = TypeVar("V")

FORMAT = 1
_NAME = re.compile(r"(.+)/([0-9]{14})-([0-9a-f]{8})-([0-9]+)(\.part)?")


class PointName(NamedTuple):
    time_ms: int
    chain: str  # random
    number: int  # in the chain
    is_whole: bool  # or else it only confirms copies, and cannot be restored
    folder: str  # see `points_folder`

    def __str__(self) -> str:
        ending = "" if self.is_whole else ".part"
        return f"{self.folder}/{self.time_ms:014}-{self.chain}-{self.number}{ending}"

    @property
    def history(self) -> str:
        return self.folder.split("/")[2]

    @property
    def node_id(self) -> int:
        return int(self.folder.split("/")[3])


class LogEnd(Struct, frozen=True, array_like=True):
    """What else a log needs in order to open. Only its leader saves this."""

    start_offset: int
    end_offset: int
    cleaner_offset: int | None
    epochs: tuple[tuple[int, int], ...]
    producers: bytes  # a `.snapshot`
    losses: bytes  # its `lost-offsets`


class LogCopy(Struct, frozen=True):
    end: LogEnd | None
    segments: dict[int, SegmentCopy]  # by base offset, in order


class LogChange(Struct, frozen=True, array_like=True):
    end: LogEnd | None
    # With true, the pieces and the aborts follow those that the segment had.
    segments: dict[int, tuple[bool, SegmentCopy] | None]


class Point(Struct, frozen=True):
    """None removes an entry."""

    node_ids: tuple[int, ...]  # all whose points of this time belong together
    rows: dict[str, bytes | None]
    logs: dict[bytes, LogChange | None]

    def packs(self) -> set[bytes]:
        changes = (each for log in self.logs.values() if log for each in log.segments.values())
        return {piece.pack for each in changes if each for piece in each[1].pieces()}


class State(Struct, frozen=True):
    """What a chain adds up to."""

    rows: Mapping[str, bytes] = {}  # the metadata
    logs: Mapping[bytes, LogCopy] = {}  # by log id
    node_ids: tuple[int, ...] = ()

    def since(self, old: "State") -> Point:
        logs: dict[bytes, LogChange | None] = {}
        for id_, log in _differences(old.logs, self.logs).items():
            had = old.logs[id_].segments if id_ in old.logs else {}
            changed = _differences(had, log.segments) if log else {}
            segments = {b: _growth(had.get(b), new) if new else None for b, new in changed.items()}
            logs[id_] = LogChange(log.end, segments) if log else None
        return Point(self.node_ids, _differences(old.rows, self.rows), logs)

    def after(self, point: Point) -> "State":
        logs: dict[bytes, LogCopy | None] = dict.fromkeys(point.logs)
        for id_, change in point.logs.items():
            if change:
                had = self.logs[id_].segments if id_ in self.logs else {}
                new = {base: each and _grown(had, *each) for base, each in change.segments.items()}
                logs[id_] = LogCopy(change.end, dict(sorted(_changed(had, new).items())))
        return State(_changed(self.rows, point.rows), _changed(self.logs, logs), point.node_ids)

    def copies(self) -> Iterator[SegmentCopy]:
        return (each for log in self.logs.values() for each in log.segments.values())


def points_folder(cluster_id: str, history: str, node_id: int) -> str:
    return f"{cluster_id}/points/{history}/{node_id}"


def list_points(bucket: Bucket, folder: str, after: PointName | None = None) -> list[PointName]:
    """Oldest first."""
    matches = map(_NAME.fullmatch, bucket.sizes(folder, str(after) if after else None))
    return sorted(PointName(int(m[2]), m[3], int(m[4]), not m[5], m[1]) for m in matches if m)


def write_point(bucket: Bucket, name: PointName, point: Point) -> None:
    body = zlib.compress(msgpack.encode(point), 1)
    bucket.put(str(name), bytes([FORMAT]) + _checksum(name, body) + body)


def read_point(bucket: Bucket, name: PointName) -> Point:
    content = bucket.get(str(name))
    if content[1:5] != _checksum(name, content[5:]):
        raise DamagedObject(str(name), "is damaged")
    if content[0] != FORMAT:
        raise BucketError(f"the object {name} is in format {content[0]}; upgrade cordwood")
    try:
        return msgpack.decode(zlib.decompress(content[5:]), type=Point)
    except (zlib.error, DecodeError) as error:
        raise DamagedObject(str(name), f"cannot be parsed: {error}") from None


def read_state(
    bucket: Bucket,
    last: PointName,
    listed: Iterable[PointName],
    known: tuple[PointName, State] | None = None,
) -> State:
    """The state at a point. One that is `known`, earlier in the same chain, saves reads."""
    first, state = 0, State()
    if known and known[0].chain == last.chain:
        first, state = known[0].number + 1, known[1]
    chain = [each for each in listed if each.chain == last.chain]
    chain = [each for each in chain if first <= each.number <= last.number]
    if len(chain) != last.number + 1 - first:
        raise DamagedObject(str(last), "follows a point that is missing")
    for point in read_ahead(lambda name: read_point(bucket, name), chain):
        state = state.after(point)
    return state


def _checksum(name: PointName, body: bytes) -> bytes:
    return crc32c(body, crc32c(str(name).encode())).to_bytes(4)


def _differences(old: Mapping[K, V], new: Mapping[K, V]) -> dict[K, V | None]:
    changed: dict[K, V | None] = dict.fromkeys(old.keys() - new.keys())
    return changed | {key: value for key, value in new.items() if old.get(key) != value}


def _changed(old: Mapping[K, V], changes: Mapping[K, V | None]) -> dict[K, V]:
    return {key: value for key, value in {**old, **changes}.items() if value is not None}


def _growth(old: SegmentCopy | None, new: SegmentCopy) -> tuple[bool, SegmentCopy]:
    if (
        old
        and new.packed_pieces.startswith(old.packed_pieces)
        and new.aborts.startswith(old.aborts)
    ):
        pieces, aborts = new.packed_pieces[len(old.packed_pieces) :], new.aborts[len(old.aborts) :]
        return True, replace(new, packed_pieces=pieces, aborts=aborts)
    return False, new


def _grown(had: Mapping[int, SegmentCopy], follows: bool, new: SegmentCopy) -> SegmentCopy:
    if not follows:
        return new
    old = had[new.base_offset]
    pieces = old.packed_pieces + new.packed_pieces
    return replace(new, packed_pieces=pieces, aborts=old.aborts + new.aborts)
