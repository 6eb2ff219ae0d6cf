"""When the tombstones that the cleaner has stamped may go."""

from array import array
from collections.abc import Sequence

from protocol.records.batch import DELETE_HORIZON, INT64_MAX, flatten, read_header
from protocol.records.kernel import OffsetMap, filter_batches, measure_sound_batches
from protocol.records.sieve import Sieve
from storage.cleaner.chunks import sound_chunks
from storage.cleaner.pace import Pace
from storage.folder import File
from storage.segment import Segment


class Horizons:
    """Of one log. A closed segment never changes, so each is read only once."""

    def __init__(self) -> None:
        self._by_file: dict[File, int | None] = {}

    def knows(self, closed: Sequence[Segment]) -> bool:
        return all(segment.file in self._by_file for segment in closed)

    def learn(self, closed: Sequence[Segment], pace: Pace) -> None:
        """Call on a thread."""
        known = self._by_file
        self._by_file = {
            each.file: known[each.file] if each.file in known else _earliest_horizon(each, pace)
            for each in closed
        }

    def by_base_offset(self, closed: Sequence[Segment], below: int) -> dict[int, int]:
        """The earliest horizon of each segment that ends by `below` and is known to have one."""
        known = (
            (s.base_offset, self._by_file.get(s.file)) for s in closed if s.next_offset <= below
        )
        return {offset: horizon for offset, horizon in known if horizon is not None}


def _earliest_horizon(segment: Segment, pace: Pace) -> int | None:
    earliest = INT64_MAX
    no_keys, drop_tombstones = OffsetMap(2, 1, b""), Sieve(anchors=array("q"), expired_by=INT64_MAX)
    for data, _ in sound_chunks(segment, 0, segment.size):
        pace.spend(len(data))
        while data := data[measure_sound_batches(data, DELETE_HORIZON) :]:
            header = read_header(data)
            batch, data = data[: header.size], data[header.size :]
            if header.base_timestamp < earliest:
                # A batch keeps its horizon after its tombstones are gone.
                _, read, kept = filter_batches(flatten(batch, header), no_keys, drop_tombstones)
                if kept < read:
                    earliest = header.base_timestamp
    return None if earliest == INT64_MAX else earliest
