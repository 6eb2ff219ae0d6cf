"""When the tombstones that the cleaner has stamped may go."""

from array import array
from collections.abc import Sequence
from weakref import WeakKeyDictionary

from protocol.records.batch import DELETE_HORIZON, INT64_MAX, read_header
from protocol.records.filter_rules import FilterRules
from protocol.records.kernel import OffsetMap, filter_batches, list_batches
from storage.cleanup.cleaner.chunks import decompressed
from storage.cleanup.cleaner.pace import Pace
from storage.fs.folder import File
from storage.log.log import Log
from storage.segment.checking import sound_chunks
from storage.segment.segment import Segment


class Horizons:
    """Of one log. A closed segment never changes, so each is read only once."""

    def __init__(self) -> None:
        self._by_file: WeakKeyDictionary[File, int | None] = WeakKeyDictionary()

    def unread(self, log: Log) -> list[Segment]:
        return [segment for segment in _cleaned(log) if segment.file not in self._by_file]

    def learn(self, segments: Sequence[Segment], pace: Pace) -> None:
        """Call on a thread."""
        for segment in segments:
            self._by_file[segment.file] = _earliest_horizon(segment, pace)

    def by_base_offset(self, log: Log, below: int = INT64_MAX) -> dict[int, int]:
        """The earliest horizon of each segment that ends by `below` and is known to have one."""
        return {
            segment.base_offset: horizon
            for segment in _cleaned(log)
            if segment.next_offset <= below
            and (horizon := self._by_file.get(segment.file)) is not None
        }


def _cleaned(log: Log) -> list[Segment]:
    return [each for each in log.segments[:-1] if each.base_offset < (log.cleaner_offset or 0)]


def _earliest_horizon(segment: Segment, pace: Pace) -> int | None:
    earliest = INT64_MAX
    no_keys, drop_tombstones = (
        OffsetMap(2, 1, b""),
        FilterRules(anchors=array("q"), expired_by=INT64_MAX),
    )
    for chunk in sound_chunks(segment, 0, segment.size):
        pace.spend(len(chunk))
        for start, end, _, _, _ in list_batches(chunk, DELETE_HORIZON):
            if (horizon := read_header(chunk, start).base_timestamp) < earliest:
                # A batch keeps its horizon after its tombstones are gone.
                _, read, kept = filter_batches(
                    decompressed(chunk[start:end]), no_keys, drop_tombstones
                )
                if kept < read:
                    earliest = horizon
    return None if earliest == INT64_MAX else earliest
