"""Replaces closed segments, oldest first, with copies that leave some records out.

    loop    job = Round(...) or Erasure(...); flush until log.recovery_point >= job.needs_synced
    thread  new = job.stage_next()      until it returns None
    loop    new.install()               and on as in storage/log/swap.py
    loop    job.finish()

Nothing else may change the closed segments meanwhile.
"""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress

from storage.cleanup.cleaner.chunks import CHUNK_BYTES, is_same
from storage.cleanup.cleaner.pace import Pace
from storage.log.log import Log
from storage.log.swap import Replacement
from storage.segment.checking import sound_chunks
from storage.segment.segment import AbortedTransaction, Segment


class Rewrite(ABC):
    def __init__(self, log: Log, pace: Pace, chunk_bytes: int = CHUNK_BYTES) -> None:
        self.needs_synced = 0
        self.cancelled = False  # set it from any thread, and the job raises Interrupted
        # The thread keeps these up to date, and anyone may read them.
        self.bytes_to_read = self.bytes_read = 0
        self.coverage = 1.0  # the share of its log that the job leaves done
        self.bytes_before = self.bytes_after = 0  # of the segments that were gone through
        self.segments_replaced = self.records_removed = 0
        self._log, self._pace, self._chunk_bytes = log, pace, chunk_bytes
        self._segments = log.snapshot()
        self._groups: deque[Sequence[Segment]] | None = None
        self._aborts: list[AbortedTransaction] = []  # for the group at hand to list

    def stage_next(self) -> Replacement | None:
        """Works until a new segment is durable. After an exception the job is over."""
        if self._log.recovery_point < self.needs_synced:
            raise RuntimeError(f"the log must first be flushed up to offset {self.needs_synced}")
        if self._groups is None:
            self._groups = deque(self._prepare())
            self._segments = []  # an unlinked file gives up its space only when nobody holds it
        while self._groups:
            if replacement := self._rewrite(self._groups.popleft()):
                return replacement
        return None

    @abstractmethod
    def finish(self) -> None: ...

    @abstractmethod
    def _prepare(self) -> list[Sequence[Segment]]:
        """Returns the groups that each become one segment."""

    @abstractmethod
    def _filter_segment(self, segment: Segment) -> Iterator[tuple[memoryview, bytes]]:
        """Each chunk of the segment, with what is left of it."""

    def _is_wanted(self) -> bool:
        return not (self.cancelled or self._log.deleted)

    def _read(self, segment: Segment, position: int, end: int) -> Iterator[memoryview]:
        for chunk in sound_chunks(segment, position, end, self._chunk_bytes):
            self._spend(len(chunk))
            self.bytes_read += len(chunk)
            yield chunk

    def _spend(self, size: int) -> None:
        self._pace.spend(size, self._is_wanted)

    def _rewrite(self, group: Sequence[Segment]) -> Replacement | None:
        """A lone segment is written only from the moment when something in it changes."""
        self._spend(0)
        self._aborts = []
        new = Replacement(self._log, group) if len(group) > 1 else None
        unchanged_bytes = 0
        try:
            for segment in group:
                for chunk, left in self._filter_segment(segment):
                    if new is None:
                        if is_same(left, chunk):
                            unchanged_bytes += len(left)
                            continue
                        new = Replacement(self._log, group)
                        for same in sound_chunks(segment, 0, unchanged_bytes, self._chunk_bytes):
                            self._spend(2 * len(same))
                            new.append(same)
                    self._spend(len(left))
                    new.append(left)
            if new:
                new.stage(self._aborts)
        except BaseException:
            if new:
                with suppress(OSError):
                    new.discard()
            raise
        self.bytes_before += sum(segment.size for segment in group)
        self.bytes_after += new.segment.size if new else unchanged_bytes
        self.segments_replaced += len(group) if new else 0
        return new
