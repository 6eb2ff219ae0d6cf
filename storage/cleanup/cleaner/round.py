"""One round of compaction: learn each key's latest offset, then drop what came before it."""

import os
from array import array
from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from protocol.records.batch import INT64_MAX, INT64_MIN, emptied, read_header
from protocol.records.compression import Buffer
from protocol.records.filter_rules import SLOT_BYTES, FilterRules
from protocol.records.kernel import OffsetMap
from storage.cleanup.cleaner.chunks import CHUNK_BYTES, Piece, decompressed, filter_piece, split
from storage.cleanup.cleaner.pace import Pace
from storage.cleanup.cleaner.plan import CleaningPlan, group_segments
from storage.cleanup.cleaner.rewrite import Rewrite
from storage.cleanup.cleaner.transactions import Transactions, with_horizon
from storage.config import LogConfig
from storage.log.log import Log
from storage.log.swap import Replacement
from storage.segment.seek import position_of, slot_of
from storage.segment.segment import Segment

# Short, so that salt and key mostly fit one MD5 block. It need only be unknown beforehand.
_SALT_BYTES = 8


class Buffers(Struct, frozen=True):
    """The memory of one cleaner thread."""

    map_bytes: int
    load_factor: float = 0.9
    chunk_bytes: int = CHUNK_BYTES

    def new_map(self) -> OffsetMap:
        slots = max(min(self.map_bytes, 2**31 - 1) // SLOT_BYTES, 2)
        keys = min(max(int(slots * self.load_factor), 1), slots - 1)
        return OffsetMap(slots, keys, os.urandom(_SALT_BYTES))


class Round(Rewrite):
    """Make it on the loop, in the same turn as its plan."""

    def __init__(
        self,
        log: Log,
        plan: CleaningPlan,
        buffers: Buffers,
        pace: Pace,
        forget_below: int = INT64_MAX,
        config: LogConfig | None = None,
    ) -> None:
        """No tombstone or marker from `forget_below` on is dropped. `config` is for a trial."""
        super().__init__(log, pace, buffers.chunk_bytes)
        self.plan = plan
        if plan.segments:
            del self._segments[: slot_of(self._segments, plan.segments[0].base_offset)]
        self.end_offset = plan.first_uncleanable  # of what the map covers, once it is filled
        self.key_count = 0
        self._config, self._trial = config or log.config, config is not None
        self._forget_below = forget_below
        self._latest = buffers.new_map()
        self._horizon = min(plan.now_ms + self._config.delete_retention_ms, INT64_MAX)
        self.bytes_to_read = plan.dirty_bytes + sum(segment.size for segment in plan.segments)

        # A batch stays, if need be empty, to tell the log's end or a live producer's sequence.
        producers = log.producers.summaries()
        self._anchors = {plan.first_uncleanable - 1, *(p.last_data_offset for p in producers)}
        self._known_by_marker = {
            (p.producer_id, p.epoch) for p in producers if p.last_data_offset < 0
        }
        # A record replaces another only once it is synced, and so is the marker that commits it.
        has_markers = any(producer.coordinator_epoch >= 0 for producer in producers)
        self.needs_synced = log.end_offset if has_markers else plan.first_uncleanable

    def stage_next(self) -> Replacement | None:
        if (new := super().stage_next()) is None:
            self._latest = OffsetMap(2, 1, b"")  # freeing a large one would stall the loop
        return new

    def finish(self) -> None:
        if self._log.config.compact:
            self._log.cleaner_offset = max(self.end_offset, self.plan.first_dirty)

    def rehearse(self) -> list[tuple[int, int]]:
        """Instead of running: each group's size before and after. Writes nothing."""
        return [
            (
                sum(segment.size for segment in group),
                sum(len(left) for segment in group for _, left in self._filter_segment(segment)),
            )
            for group in self._prepare()
        ]

    def _is_wanted(self) -> bool:
        return super()._is_wanted() and (self._trial or self._log.config.compact)

    def _prepare(self) -> list[Sequence[Segment]]:
        self.end_offset = self._fill_map()
        self.key_count = len(self._latest)
        covered = [s for s in self.plan.segments if s.base_offset < self.end_offset]
        self.bytes_to_read = self.bytes_read + sum(segment.size for segment in covered)
        first = self.plan.segments[0].base_offset if covered else 0
        self.coverage = (self.end_offset - first) / max(self.plan.first_uncleanable - first, 1)
        self._transactions = Transactions(self._segments, 0, self.plan.first_uncleanable)
        self._rules = FilterRules(
            anchors=array("q", sorted(self._anchors)),
            keep_from=self.end_offset,
            keep_keyless=False,
            expired_by=self.plan.now_ms,
            new_horizon=self._horizon,
        )
        groups = group_segments(covered, self._config)
        return [self._segments[group.start : group.stop] for group in groups]

    def _fill_map(self) -> int:
        """Returns the first offset that the map does not cover."""
        start, end = self.plan.first_dirty, self.plan.first_uncleanable
        transactions = Transactions(self._segments, start, end)
        covered = start - 1
        for segment in self._segments[: len(self.plan.segments)]:
            for chunk in self._read(segment, position_of(segment, start), segment.size):
                for piece, batches in split(chunk, transactions.spots(chunk, [])):
                    if piece in (Piece.UNCOMPRESSED, Piece.COMPRESSED):
                        flat = batches if piece is Piece.UNCOMPRESSED else decompressed(batches)
                        last_offset, full = self._latest.fill(flat, start, end)
                        covered = max(covered, last_offset)
                        if full:
                            return covered + 1
            covered = max(covered, segment.next_offset - 1)
        return end

    def _filter_segment(self, segment: Segment) -> Iterator[tuple[memoryview, bytes]]:
        middle = position_of(segment, self._forget_below)
        for rules, start, end in (
            (self._rules, 0, middle),
            (replace(self._rules, expired_by=INT64_MIN), middle, segment.size),
        ):
            for chunk in self._read(segment, start, end):
                yield chunk, self._filter_chunk(chunk, rules)

    def _filter_chunk(self, chunk: memoryview, rules: FilterRules) -> bytes:
        parts: list[Buffer] = []
        for piece, batches in split(chunk, self._transactions.spots(chunk, self._aborts)):
            if piece is Piece.SPENT_MARKER:
                parts.append(self._filter_spent_marker(batches, rules.expired_by))
            elif piece is Piece.ABORTED:
                header = read_header(batches)
                self.records_removed += header.record_count
                if header.last_offset in self._anchors:
                    parts.append(emptied(header))
            else:
                left, removed = filter_piece(piece, batches, self._latest, rules)
                self.records_removed += removed
                parts.append(left)
        return b"".join(parts)

    def _filter_spent_marker(self, marker: memoryview, expired_by: int) -> Buffer:
        """A marker stays whole or goes: some clients fail on an emptied one."""
        header = read_header(marker)
        horizon = header.delete_horizon
        if horizon is None and header.record_count:
            return with_horizon(header, marker, self._horizon)
        needed = (
            (horizon is not None and horizon > expired_by)
            or header.last_offset in self._anchors
            or (header.producer_id, header.producer_epoch) in self._known_by_marker
        )
        return marker if needed else b""
