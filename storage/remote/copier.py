"""Sends what the bucket lacks of each log, in packs that all logs share.

loop    sources = [Source(log.id, topic, end, bound, copier.segments_of(log.segments)), ...]
thread  logs = copier.copy(sources, ...)
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from protocol.records.batch import crc32c
from storage.fs.folder import File
from storage.remote.bucket import Bucket, read_ahead
from storage.remote.pieces import PIECE_BYTES, PackId, Piece, SegmentCopy, pack_name, topic_bit
from storage.remote.points import LogCopy, LogEnd
from storage.remote.tiered import TieredFile
from storage.segment.checking import sound_chunks
from storage.segment.seek import position_of
from storage.segment.segment import Segment

PACK_BYTES = 8 << 20
# A slow log gains a small piece at each point. So many in a row are sent again as large ones, or
# else they would come to fill the memory, and take a request each to read.
SMALL_PIECES, SMALL_BYTES = 256, 64 << 10


class Source(NamedTuple):
    """A log at the instant of a point."""

    id: bytes
    topic: str
    end: LogEnd | None
    bound: int  # what lies below it is committed
    segments: list[tuple[File, Segment | None]]  # with a snapshot, unless all of it is copied
    follows: bool = False  # so it goes no further than its leader has sent
    is_erased: bool = False  # a key is on its way out of the topic


class Copier:
    def __init__(self, bucket: Bucket, cluster_id: str, writer: int) -> None:
        # A segment that is rewritten or cut back has a new `File`, so a copy never goes stale.
        self.copies: WeakKeyDictionary[File, SegmentCopy] = WeakKeyDictionary()
        self._bucket, self._cluster_id, self._writer = bucket, cluster_id, writer
        self._start_pack(0)

    def segments_of(self, segments: Iterable[Segment]) -> list[tuple[File, Segment | None]]:
        """On the loop, while `copy` is not running."""
        found: list[tuple[File, Segment | None]] = []
        for segment in segments:
            copy = self.copies.get(segment.file)
            if copy is None and not segment.size:
                copy = self.copies[segment.file] = SegmentCopy(segment.base_offset)
            is_copied = copy is not None and copy.size == segment.size
            found.append((segment.file, None if is_copied else segment.snapshot()))
        return found

    def copy(
        self,
        time_ms: int,
        sources: Sequence[Source],
        earlier: Mapping[bytes, LogCopy],
        peers: Sequence[Mapping[bytes, LogCopy]],
        leaving: Collection[bytes],
    ) -> dict[bytes, LogCopy]:
        """Sends no piece that the last point or a peer has, and moves those in `leaving` packs.

        If it raises, what has been sent is not sent again.
        """
        self._start_pack(time_ms)
        for source in sources:
            had = earlier[source.id].segments if source.id in earlier else {}
            offers = (peer[source.id] for peer in peers if source.id in peer)
            offer = max(offers, key=lambda log: log.end.end_offset if log.end else -1, default=None)
            for file, segment in source.segments:
                if segment and file not in self.copies:
                    old = had.get(segment.base_offset)
                    self.copies[file] = _part_in_common(old, segment, source.is_erased)
                if segment and not segment.is_tiered:
                    self._extend(source, segment, offer)
        if leaving:
            self._send_pack()
            self._move(sources, leaving)
        self._send_pack()
        logs = {}
        for source in sources:
            copies = (self.copies[file] for file, _ in source.segments)
            logs[source.id] = LogCopy(source.end, {each.base_offset: each for each in copies})
        return logs

    def forget(self, packs: Collection[bytes]) -> None:
        """For packs that are gone. Their pieces are sent again, with all that follows them."""
        for file, copy in list(self.copies.items()):
            if not isinstance(file, TieredFile):  # of which there is nothing to send
                self.copies[file] = before_packs(copy, packs)

    def _extend(self, source: Source, segment: Segment, offer: LogCopy | None) -> None:
        copy = self.copies[segment.file]
        last = list(copy.pieces(max(copy.count - SMALL_PIECES, 0)))
        if sum(piece.size < SMALL_BYTES for piece in last) == SMALL_PIECES:
            copy = copy.first(copy.count - SMALL_PIECES)
            offer = offer if source.follows else None  # a follower would give them back
        self.copies[segment.file] = copy = replace(
            copy,
            first_timestamp=segment.first_timestamp,
            modified_ms=segment.file.modified_ms(),
            aborts=_aborts_of(segment),
        )
        for slot, (piece, data) in enumerate(_new_pieces(source, segment, copy, offer), copy.count):
            self._add(source.topic, segment.file, slot, piece, data)

    def _move(self, sources: Sequence[Source], packs: Collection[bytes]) -> None:
        def read(place: tuple[str, File, int, Piece]) -> tuple[str, File, int, Piece, memoryview]:
            return *place, place[3].read(self._bucket, self._cluster_id)

        places = (
            (source.topic, file, slot, piece)
            for source in sources
            for file, _ in source.segments
            for slot, piece in enumerate(self.copies[file].pieces())
            if piece.pack in packs
        )
        for topic, file, slot, piece, data in read_ahead(read, places):
            self._add(topic, file, slot, piece._replace(pack=b""), data)

    def _add(
        self, topic: str, file: File, slot: int, piece: Piece, data: bytes | memoryview
    ) -> None:
        if not piece.pack:
            piece = piece._replace(position=len(self._pack))
            self._pack += data
            self._topics |= topic_bit(topic)
        self._waiting.setdefault(file, []).append((slot, piece))
        if len(self._pack) >= PACK_BYTES:
            self._send_pack()

    def _start_pack(self, time_ms: int) -> None:
        self._time_ms, self._topics = time_ms, 0
        self._pack = bytearray()
        self._waiting: dict[File, list[tuple[int, Piece]]] = {}

    def _send_pack(self) -> None:
        pack = PackId.new(self._time_ms, self._writer, self._topics)
        if self._pack:
            self._bucket.put(pack_name(self._cluster_id, pack), self._pack)
            self._bucket.sent_pack_bytes += len(self._pack)
        for file, pieces in self._waiting.items():
            placed = ((slot, piece._replace(pack=piece.pack or pack)) for slot, piece in pieces)
            self.copies[file] = self.copies[file].with_pieces(placed)
        self._start_pack(self._time_ms)


def before_packs(copy: SegmentCopy, packs: Collection[bytes]) -> SegmentCopy:
    slots = (slot for slot, piece in enumerate(copy.pieces()) if piece.pack in packs)
    return copy.first(next(slots, copy.count))


def _part_in_common(copy: SegmentCopy | None, segment: Segment, is_erased: bool) -> SegmentCopy:
    """The last piece tells for all, so that a start need not read every log.

    That does not hold after a rewrite: a batch that is compressed anew may keep its size.
    """
    if isinstance(file := segment.file, TieredFile):  # whose pieces may have moved since
        return copy if copy and copy.has_batches_of(file.copy) else file.copy
    if copy and (count := copy.slot_at(segment.size)):
        copy = copy.first(count)
        checked = copy.pieces(0 if is_erased or segment.is_rewritten else count - 1)
        if all(each.matches(file.open().read(each.start, each.size)) for each in checked):
            return copy
    return SegmentCopy(segment.base_offset)


def _new_pieces(
    source: Source, segment: Segment, copy: SegmentCopy, offer: LogCopy | None
) -> Iterator[tuple[Piece, bytes | memoryview]]:
    """A peer's where its bytes are the same, and otherwise new ones, which have no pack."""
    position, bound = copy.size, min(source.bound, segment.next_offset)

    def own(end: int) -> Iterator[tuple[Piece, memoryview]]:
        start = position
        for chunk in sound_chunks(segment, start, end, PIECE_BYTES):
            yield Piece.of(chunk, start), chunk
            start += len(chunk)

    for theirs in _offered(offer, copy.next_offset, bound):
        end = position_of(segment, theirs.next_offset)
        fits = end - position == theirs.size
        if fits and theirs.matches(segment.file.open().read(position, theirs.size)):
            yield theirs._replace(end=end), b""
        else:
            yield from own(end)
        position = max(position, end)
    is_behind_leader = offer and offer.end and segment.next_offset <= offer.end.end_offset
    if not source.follows or is_behind_leader:
        yield from own(position_of(segment, bound))


def _offered(offer: LogCopy | None, first: int, end: int) -> Iterator[Piece]:
    for copy in offer.segments.values() if offer else ():
        for piece in copy.pieces(copy.slot_of(first)) if copy.next_offset > first else ():
            if piece.next_offset > end:
                return
            yield piece


def _aborts_of(segment: Segment) -> bytes:
    index = segment.txn_index
    aborts = b"".join(index.layout.pack(*entry) for entry in index.entries())
    if crc32c(aborts) != segment.aborts_crc:
        raise segment.damaged(0)
    return aborts
