"""Loading a segment's synced part from its indexes, and checking the rest batch by batch."""

from collections.abc import Iterable, Iterator

from protocol.records.batch import HEADER_SIZE, BatchHeader, crc32c, read_header
from protocol.records.kernel import measure_sound_batches
from storage.fs.files import unless_disk_full
from storage.fs.folder import File
from storage.segment.index import Index
from storage.segment.seek import is_true_entry, time_entry_position
from storage.segment.segment import MAX_RELATIVE_OFFSET, DamagedSegment, Segment

_CHUNK_BYTES = 1024 * 1024


def resume(segment: Segment, synced: int, sealed: bool, interval: int) -> bool:
    """Takes in the batches below `synced`, reading only a few headers.

    `sealed` says that the time index has its closing entry. False if an index is missing or the
    batches contradict it; the segment is then of no use.
    """
    offsets, times, base = segment.offset_index, segment.time_index, segment.base_offset
    if not (offsets.load() and times.load()):
        return False
    counts = offsets.count, times.count
    offsets.keep(offsets.count_up_to(0, synced - 1 - base))
    times.keep(times.count_up_to(1, synced - 1 - base))
    if sealed and counts != (offsets.count, times.count):
        return False
    end = segment.size = segment.file.open().size()
    segment.next_offset = synced
    position = 0
    try:
        if offsets.count:
            relative_offset, position = offsets.entry(offsets.count - 1)
            if not is_true_entry(segment, relative_offset, position):
                return False
        if times.count:
            timestamp, relative_offset = times.entry(times.count - 1)
            if time_entry_position(segment, timestamp, relative_offset) is None:
                return False
            segment.max_timestamp = segment.indexed_timestamp = timestamp
            segment.max_timestamp_offset = base + relative_offset
        if first := segment.header_at(0):
            segment.first_timestamp = first.max_timestamp
        segment.size = segment.indexed_position = position
        segment.next_offset = base
        for at, header in segment.headers(position, end):
            if header.base_offset >= synced:
                break
            covered = sealed or (at == position and at > 0)
            if not fits(segment, header, synced) or (
                covered and header.max_timestamp > segment.indexed_timestamp
            ):
                return False
            segment.track(header.last_offset, header.max_timestamp, header.size, interval)
            if header.next_offset == synced:
                break
    except DamagedSegment:
        return False
    return not segment.index_faults


def resume_aborts(segment: Segment, synced: int) -> bool:
    """Loads the aborts below `synced`. False if their file is damaged, which is left as it is."""
    index = segment.txn_index
    if not index.file.exists():
        return True
    if synced <= segment.base_offset:
        _cut_aborts(index, 0)
        return True
    size = index.file.open().size()
    index.count = size // index.layout.size
    count, previous = 0, segment.base_offset - 1
    for entry in index.entries():
        version, producer_id, first_offset, marker_offset, stable_offset = entry
        if version or producer_id < 0 or not 0 <= first_offset < marker_offset:
            return False
        if marker_offset <= previous or not 0 <= stable_offset <= marker_offset + 1:
            return False
        if marker_offset >= synced:
            _cut_aborts(index, count)
            return True
        count, previous = count + 1, marker_offset
        segment.aborts_crc = crc32c(index.layout.pack(*entry), segment.aborts_crc)
    return index.size == size


def _cut_aborts(index: Index, count: int) -> None:
    """Syncs, because a start that trusts this index reads no batch that could correct it."""
    index.count = count
    if index.file.open().size() > index.size:
        index.file.folder.sync()  # a removed snapshot must not return to vouch for what is cut
        index.file.truncate(index.size)
        index.file.sync()


def empty_index(file: File) -> None:
    """Leaves an empty file, or none if there is no room for one."""
    if not file.exists():
        with unless_disk_full():
            file.create()
    elif file.open().size():
        file.truncate(0)


def fits(segment: Segment, header: BatchHeader, limit: int) -> bool:
    """Whether the batch's offsets, of which no CRC covers the first, can be the next ones."""
    return (
        segment.next_offset <= header.base_offset <= header.last_offset < limit
        and header.last_offset - segment.base_offset <= MAX_RELATIVE_OFFSET
    )


def has_moved_up(segment: Segment, header: BatchHeader, ends: Iterable[int]) -> bool:
    """Whether a gap before the next batch comes from damage to its base offset.

    It does if the batch has passed one of the `ends`, at each of which a batch is known to end, or
    the batch after it, before which it would otherwise fit.
    """
    if any(segment.next_offset < end <= header.last_offset for end in ends):
        return True
    following = segment.file.open().read(segment.size + header.size, HEADER_SIZE)
    if len(following) < HEADER_SIZE:
        return False
    unmoved_end = segment.next_offset + header.last_offset_delta
    return unmoved_end < read_header(following).base_offset <= header.last_offset


def sound_batches(file: File, position: int) -> Iterator[tuple[BatchHeader, memoryview, int]]:
    """Each batch's header, chunk and place in the chunk, up to the first that fails its CRC."""
    handle = file.open()
    end = handle.size()
    while end - position >= HEADER_SIZE:
        first = read_header(handle.read(position, HEADER_SIZE))
        if first.size > end - position:
            return
        wanted = min(max(_CHUNK_BYTES, first.size), end - position)
        chunk = memoryview(handle.read(position, wanted))
        sound, start = measure_sound_batches(chunk, 0), 0
        if not sound:
            return
        while start < sound:
            header = read_header(chunk, start)
            yield header, chunk, start
            start += header.size
        position += sound
