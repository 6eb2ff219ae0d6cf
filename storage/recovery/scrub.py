"""Checks every batch and index entry of a log that is in use, whether or not anyone reads it."""

from collections.abc import Iterator

from protocol.records.batch import CONTROL, TRANSACTIONAL, crc32c
from protocol.records.kernel import list_batches, outline_batches
from protocol.records.markers import read_marker
from storage.fs import platform
from storage.segment.checking import Epochs, check_places, read_sound
from storage.segment.segment import INDEX, TIME_INDEX, Segment

STEP_BYTES = 1 << 20


class AbortFinder:
    """Is shown a log's batches in order, and finds the markers that a `.txnindex` has to list."""

    def __init__(self) -> None:
        self._open: set[int] = set()  # producers with records since their last marker

    def markers_in(self, batches: bytes | memoryview) -> Iterator[int]:
        """Their offsets."""
        for start, end, attributes, producer_id, offset in list_batches(batches, TRANSACTIONAL):
            if not attributes & CONTROL:
                self._open.add(producer_id)
            elif (marker := read_marker(batches[start:end])) and producer_id in self._open:
                self._open.remove(producer_id)
                if not marker.committed:
                    yield offset


def scrub_segment(segment: Segment, epochs: Epochs, aborts: AbortFinder) -> Iterator[int]:
    """Advance it on a thread, with a snapshot. Gives the bytes read in each step.

    Raises DamagedSegment. That, like a wrong index, is also noted in the segment.
    """
    if not segment.file.exists():
        raise segment.damaged(0)
    markers = _listed_markers(segment)
    indexes = _IndexCheck(segment)
    position, next_offset = 0, segment.base_offset
    while position < segment.size:
        chunk = _read_once(segment, position)
        next_offset = check_places(segment, position, chunk, next_offset, epochs)
        if not markers.issuperset(aborts.markers_in(chunk)):
            raise segment.damaged(position)
        indexes.compare(position, chunk)
        position += len(chunk)
        yield len(chunk)
    indexes.finish()


def _listed_markers(segment: Segment) -> set[int]:
    index, crc, markers = segment.txn_index, 0, set()
    for entry in index.entries():
        crc = crc32c(index.layout.pack(*entry), crc)
        markers.add(entry[3])
    if crc != segment.aborts_crc or (index.size > len(index.pending) and not index.file.exists()):
        raise segment.damaged(0)
    return markers


def _read_once(segment: Segment, position: int) -> memoryview:
    """Leaves the page cache as it was, so that the pages which readers use stay there."""
    file, size = segment.file.open(), min(STEP_BYTES, segment.size - position)
    with platform.sparing_cache(file.fd, position, size):
        try:
            return read_sound(segment, position, segment.size, STEP_BYTES)
        except OSError as error:
            raise segment.damaged(position) from error


class _IndexCheck:
    """Ticks off each entry as its batch goes by. One that is wrong is left over."""

    def __init__(self, segment: Segment) -> None:
        self._segment, self._max_timestamp = segment, -1
        self._positions, self._times = segment.offset_index.entries(), segment.time_index.entries()
        self._position, self._time = next(self._positions, None), next(self._times, None)

    def compare(self, position: int, chunk: memoryview) -> None:
        base_offset = self._segment.base_offset
        for last_offset, timestamp, size in outline_batches(chunk, 0, -1):
            if self._position == (last_offset - base_offset, position):
                self._position = next(self._positions, None)
            if self._time == (timestamp, last_offset - base_offset):
                self._time = next(self._times, None)
            self._max_timestamp = max(self._max_timestamp, timestamp)
            position += size

    def finish(self) -> None:
        if self._position:
            self._segment.index_faults.add(INDEX)
        if self._time or self._max_timestamp > self._segment.max_timestamp:
            self._segment.index_faults.add(TIME_INDEX)
