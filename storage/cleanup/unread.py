"""Counts a log's records by their batches' headers. Call it on a thread."""

from collections.abc import Sequence, Set

from storage.segment.seek import position_of
from storage.segment.segment import Segment


def count_records(segments: Sequence[Segment], firsts: Set[int], bound: int) -> dict[int, int]:
    """How many there are from each of `firsts` up to `bound`. Markers are not records."""
    counts, lowest = dict.fromkeys(firsts, 0), min(firsts)
    for segment in segments:
        if segment.base_offset >= bound:
            break
        for _, header in segment.headers(position_of(segment, lowest), segment.size):
            if header.base_offset >= bound:
                break
            end = min(header.last_offset + 1, bound)
            for first in () if header.is_control else firsts:
                # The least of the two, since compaction leaves gaps inside a batch.
                offsets = max(end - max(first, header.base_offset), 0)
                counts[first] += min(offsets, header.record_count)
    return counts
