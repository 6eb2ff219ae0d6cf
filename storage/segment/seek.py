"""From an offset, a byte limit or a time to a place in a segment.

No index entry is believed until the batch that it points at agrees with it. A wrong one is noted
in `Segment.index_faults`, and the search falls back on earlier entries.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from operator import attrgetter

from protocol.records.batch import BatchHeader
from storage.segment.segment import INDEX, TIME_INDEX, Segment

_MAX_KNOWN_POSITIONS = 64
_OFFSET, _POSITION = 0, 1  # the fields of an offset entry
_base_offset = attrgetter("base_offset")


def slot_of(segments: Sequence[Segment], offset: int) -> int:
    """Which segment's range holds `offset`. The first one for an offset below them all."""
    return max(bisect_right(segments, offset, key=_base_offset) - 1, 0)


def position_of(segment: Segment, offset: int) -> int:
    """Where the first batch that ends at or after `offset` begins, or else the segment's size."""
    if offset <= segment.base_offset:
        return 0
    if offset >= segment.next_offset:
        return segment.size
    position = segment.known_positions.get(offset)
    if position is None:
        found = _batch_at(segment, offset)
        position = found[0] if found else segment.size
        remember(segment, offset, position)
    return position


def remember(segment: Segment, offset: int, position: int) -> None:
    """Spares the next read its search: a consumer goes on where its last read ended."""
    known = segment.known_positions
    if len(known) >= _MAX_KNOWN_POSITIONS:  # the older half goes, so that few calls pay for it
        known = segment.known_positions = dict([*known.items()][_MAX_KNOWN_POSITIONS // 2 :])
    known[offset] = position


def boundary_near(segment: Segment, position: int) -> int:
    """A batch boundary at `position` or not far before it. Reads nothing later: it may be cold."""
    count = segment.offset_index.count_up_to(_POSITION, position)
    return _floor(segment, _POSITION, position, count)


def position_before_time(segment: Segment, timestamp: int) -> int:
    """A batch boundary before which every record is older than `timestamp`."""
    index = segment.time_index
    count = index.count_up_to(0, timestamp - 1)
    for slot in _backwards(count):
        entry_timestamp, relative_offset = index.entry(slot)
        found = time_entry_position(segment, entry_timestamp, relative_offset)
        if slot + 1 < index.count:
            later_timestamp, later_offset = index.entry(slot + 1)
            if later_timestamp > segment.max_timestamp or later_offset <= relative_offset:
                found = None
        if found is not None and entry_timestamp < timestamp:
            return found
        segment.index_faults.add(TIME_INDEX)
    if index.count and not count and time_entry_position(segment, *index.entry(0)) is None:
        segment.index_faults.add(TIME_INDEX)
    return 0


def time_entry_position(segment: Segment, timestamp: int, relative_offset: int) -> int | None:
    """Where a time entry's batch begins, or None if there is no such batch."""
    offset = segment.base_offset + relative_offset
    if segment.base_offset <= offset < segment.next_offset and (at := _batch_at(segment, offset)):
        position, header = at
        if header.last_offset == offset and header.max_timestamp == timestamp:
            return position
    return None


def is_true_entry(segment: Segment, relative_offset: int, position: int) -> bool:
    header = segment.header_at(position) if position else None  # the first batch has no entry
    return header is not None and header.last_offset == segment.base_offset + relative_offset


def _batch_at(segment: Segment, offset: int) -> tuple[int, BatchHeader] | None:
    index, relative_offset = segment.offset_index, offset - segment.base_offset
    count = index.count_up_to(_OFFSET, relative_offset)
    # A search that garbage led astray ends next to it.
    latest = segment.size
    if count < index.count:
        later = index.entry(count)
        if not is_true_entry(segment, *later):
            segment.index_faults.add(INDEX)
        elif later[_OFFSET] >= relative_offset:
            latest = later[_POSITION]
    start = _floor(segment, _OFFSET, relative_offset, count)
    for position, header in segment.headers(start, segment.size):
        if position > latest:  # a wrong length has led past it
            raise segment.damaged(start)
        if header.last_offset >= offset:
            return position, header
    return None


def _floor(segment: Segment, field: int, value: int, count: int) -> int:
    """The position of the last true entry, among the first `count`, that is at most `value`."""
    index = segment.offset_index
    for slot in _backwards(count):
        entry = index.entry(slot)
        if entry[field] <= value and is_true_entry(segment, *entry):
            return entry[_POSITION]
        segment.index_faults.add(INDEX)
    return 0


def _backwards(count: int) -> Iterator[int]:
    """The last of `count` slots, then earlier ones in doubling steps."""
    step = 1
    while step <= count:
        yield count - step
        step *= 2
