"""Reading a log's segments: file ranges for consumers, and batches for threads."""

from collections.abc import Iterator, Sequence
from functools import partial

from protocol.records.batch import HEADER_SIZE, iter_batches
from storage.fs import platform
from storage.fs.files import FileRange
from storage.segment.checking import check, needs_check, sound_chunks
from storage.segment.seek import boundary_near, position_of, remember, slot_of
from storage.segment.segment import AbortedTransaction, Job, Segment

_PREFETCH_BYTES = 4 * 1024 * 1024
# This much after a cold range goes to a thread unasked. Asking sets off the system's read-ahead,
# and whoever sets that off spends up to a millisecond on it.
_PRESUMED_COLD_BYTES = 64 * 1024 * 1024


def read_range(
    segments: Sequence[Segment],
    offset: int,
    max_bytes: int,
    bound: int,
    at_least_one: bool,
    verbatim: bool,
    checks: list[Job] | None = None,
) -> FileRange | None:
    """Whole batches of one segment, from the one that holds `offset`, all below `bound`.

    If they have yet to be checked, it adds that job to `checks` and returns None. Without `checks`
    it does the job itself.
    """
    last = len(segments) - 1
    first = last if offset >= segments[last].base_offset else slot_of(segments, offset)
    only_empty: FileRange | None = None
    for slot in range(first, last + 1):
        segment = segments[slot]
        if segment.base_offset >= bound:
            break
        if segment.is_tiered:
            part, is_all = segment.read_cached(
                offset, max_bytes, bound, at_least_one, verbatim, checks
            )
            if is_all:
                return part
            only_empty = part or only_empty
            continue
        start, end = position_of(segment, offset), position_of(segment, bound)
        may_be_unchecked = segment.checks.unchecked and start < segment.checks.trusted_bytes
        if may_be_unchecked and _must_wait(segment, start, max_bytes, checks):
            return None
        if start >= end:
            continue
        next_offset, cold = min(bound, segment.next_offset), start in segment.cold_range
        found = FileRange(segment.file.open(), start, end - start, offset, next_offset, cold)
        # Some clients fail on a reply with nothing but the empty batches that compaction leaves.
        if verbatim or not segment.may_have_empty_batches or _skip_empty_batches(segment, found):
            if found.position > start and _must_wait(
                segment, start, found.position - start + max_bytes, checks
            ):
                return None
            return _limit(segment, found, max_bytes, at_least_one)
        if _must_wait(segment, start, end - start, checks):
            return None
        only_empty = _limit(segment, found, max_bytes, at_least_one)
    return only_empty


def _must_wait(segment: Segment, start: int, size: int, checks: list[Job] | None) -> bool:
    end = start + size + 1  # the batch after them says where the next read begins
    if not needs_check(segment, start, end):
        return False
    if checks is None:
        check(segment, start, end)
        return False
    checks.append(partial(check, segment.snapshot(), start, end))
    return True


def prefetch(segments: Sequence[Segment], offset: int, max_bytes: int) -> Job | None:
    """A job for a thread, if a reader that goes on from its last read would wait for the disk."""
    segment = segments[slot_of(segments, offset)]
    position = 0 if offset == segment.base_offset else segment.known_positions.get(offset)
    if position is None or segment.is_tiered:
        return None
    size = min(max_bytes + HEADER_SIZE, segment.size - position)
    if size <= 0:
        return None
    if position not in segment.cold_range:
        if platform.is_cached(segment.file.open().fd, position, size):
            return None
        segment.cold_range = range(position, min(position + _PRESUMED_COLD_BYTES, segment.size))
    frozen = segment.snapshot()

    def read_ahead() -> None:
        frozen.file.open().bring_into_cache(position, min(size, _PREFETCH_BYTES))
        read_range([frozen], offset, max_bytes, frozen.next_offset, True, True)  # for its seeks

    return read_ahead


def _skip_empty_batches(segment: Segment, found: FileRange) -> bool:
    """Moves the range's start to its first batch with records. False if it has none."""
    end = found.position + found.size
    for position, header in segment.headers(found.position, end):
        if header.record_count:
            found.position, found.size = position, end - position
            found.first_offset = max(found.first_offset, header.base_offset)
            return True
    return False


def _limit(
    segment: Segment, found: FileRange, max_bytes: int, at_least_one: bool
) -> FileRange | None:
    start = found.position
    if found.size > max_bytes:
        limit = start + max_bytes
        near = max(boundary_near(segment, limit), start)
        for position, header in segment.headers(near, start + found.size):
            if position + header.size <= limit:
                continue
            if position > start:
                found.size, found.next_offset = position - start, header.base_offset
            elif at_least_one:
                found.size, found.next_offset = header.size, header.next_offset
            else:
                return None
            break
    remember(segment, found.next_offset, start + found.size)
    return found


def aborted_between(segments: Sequence[Segment], first: int, end: int) -> list[AbortedTransaction]:
    """The aborted transactions that overlap the offsets from `first` up to `end`."""
    found = []
    for slot in range(slot_of(segments, first), len(segments)):
        if segments[slot].txn_index.count:
            for transaction in segments[slot].aborted_from(first):
                if transaction.first_offset < end:
                    found.append(transaction)
                if transaction.stable_offset >= end:
                    return found
    return found


def read_batches(segments: Sequence[Segment], offset: int, bound: int) -> Iterator[memoryview]:
    """Each batch from the one that holds `offset`, up to `bound`. Raises DamagedSegment."""
    for segment in segments:
        start, end = position_of(segment, offset), position_of(segment, bound)
        if segment.base_offset < bound:
            check(segment, start, start)  # the searches went by headers alone
            check(segment, end, end)
        for chunk in sound_chunks(segment, start, end):
            yield from iter_batches(chunk)
