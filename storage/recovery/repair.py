"""Rebuilding, while the log is in use, the indexes that a search has found wrong."""

from contextlib import suppress

from storage.log.log import Log
from storage.segment.checking import check
from storage.segment.segment import DamagedSegment, Segment


def prepare_repair(log: Log) -> "Repair | None":
    faulty = [segment for segment in log.segments if segment.index_faults and not segment.is_tiered]
    return Repair(log, faulty) if faulty else None


class Repair:
    """A maintenance job: `run` on a thread, then `finish` on the loop. The log then wants a flush.

    A segment whose batches are themselves damaged is left as it is, with that noted in its checks.
    """

    def __init__(self, log: Log, segments: list[Segment]) -> None:
        self._log = log
        self._interval = log.config.index_interval_bytes
        self._sizes = {segment: segment.size for segment in segments}
        self._rebuilt: dict[Segment, Segment] = {}

    def run(self) -> None:
        for segment, size in self._sizes.items():
            rebuilt = Segment(self._log.folder, segment.base_offset)  # only ever in memory
            with suppress(DamagedSegment):
                check(segment, 0, size)
                self._track(segment, rebuilt, size)
                self._rebuilt[segment] = rebuilt

    def finish(self) -> list[str]:
        """Returns the paths of the segments that have new indexes."""
        log, repaired = self._log, []
        for segment in self._sizes:
            segment.index_faults = set()
        for segment, rebuilt in self._rebuilt.items():
            if log.deleted or segment not in log.segments:
                continue
            self._track(segment, rebuilt, segment.size)
            if segment is not log.segments[-1]:
                rebuilt.index_max_timestamp()
            segment.offset_index.take_entries(rebuilt.offset_index)
            segment.time_index.take_entries(rebuilt.time_index)
            segment.indexed_position = rebuilt.indexed_position
            segment.indexed_timestamp = rebuilt.indexed_timestamp
            segment.max_timestamp = rebuilt.max_timestamp
            segment.max_timestamp_offset = rebuilt.max_timestamp_offset
            log.durability.note_repair(segment.base_offset)
            repaired.append(segment.file.path)
        return repaired

    def _track(self, segment: Segment, rebuilt: Segment, end: int) -> None:
        for position, header in segment.headers(rebuilt.size, end):
            if not rebuilt.next_offset <= header.last_offset < segment.next_offset:
                raise segment.damaged(position)
            rebuilt.track(header.last_offset, header.max_timestamp, header.size, self._interval)
