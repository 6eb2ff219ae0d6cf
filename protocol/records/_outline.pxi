# Describes consecutive batches from their headers alone, so that Python need not visit each one.


cdef inline int64_t pass_batch(Cursor *batches, Batch *batch) except -1:
    """Returns its size. `read_batch` passes a compressed batch too, although it refuses it."""
    cdef const uint8_t *start = batches.at
    read_batch(batches, batch)
    if batches.at == start:
        check(MALFORMED)
    return batches.at - start


def list_batches(batches, int attributes):
    cdef Borrowed data = borrow(batches)
    cdef Cursor left = data.bytes
    cdef Batch batch
    cdef int64_t producer_id, start, end = 0
    cdef list found = []
    while left.at < left.end:
        start = end
        end += pass_batch(&left, &batch)
        if batch.attributes & attributes:
            producer_id = <int64_t>load(batch.start + PRODUCER_ID_AT, 8)
            found.append((start, end, batch.attributes, producer_id, batch.base_offset))
    return found


cdef struct Stretch:  # of batches
    int64_t last_offset
    int64_t max_timestamp
    int64_t size


cdef int close_stretches(list outline, Stretch *peak, Stretch *rest) except -1:
    if peak.size:
        outline.append((peak.last_offset, peak.max_timestamp, peak.size))
    if rest.size:
        outline.append((rest.last_offset, peak.max_timestamp, rest.size))
    peak.size = rest.size = 0
    return 0


def outline_batches(batches, int64_t unindexed_bytes, int64_t interval):
    cdef Borrowed data = borrow(batches)
    cdef Cursor left = data.bytes
    cdef Batch batch
    cdef Stretch peak = Stretch(0, 0, 0), rest = Stretch(0, 0, 0)
    cdef int64_t size
    cdef list outline = []
    while left.at < left.end:
        size = pass_batch(&left, &batch)
        if unindexed_bytes > interval or batch.start == data.bytes.at:
            close_stretches(outline, &peak, &rest)
            outline.append((batch.last_offset, batch.max_timestamp, size))
            if unindexed_bytes > interval:
                unindexed_bytes = 0
        elif peak.size == 0 or batch.max_timestamp > peak.max_timestamp:
            peak = Stretch(batch.last_offset, batch.max_timestamp, peak.size + rest.size + size)
            rest.size = 0
        else:
            rest.last_offset = batch.last_offset
            rest.size += size
        unindexed_bytes = plus(unindexed_bytes, size)
    close_stretches(outline, &peak, &rest)
    return outline
