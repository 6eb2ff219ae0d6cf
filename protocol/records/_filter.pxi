# Copies batches, leaving out the records that a sieve does not let through, and
# outlines the result for its indexes.

cdef enum:
    MAX_RECORD_GROWTH = 10  # nine bytes of timestamp delta and one of length

cdef struct Rules:
    const Table *latest
    int64_t keep_from
    bint keep_keyless
    int64_t expired_by
    int64_t new_horizon
    Cursor anchors

cdef struct Survivors:  # of one batch
    uint8_t *verdicts  # one for each record
    int64_t count
    int64_t first_timestamp
    int64_t max_timestamp
    bint has_tombstone

cdef struct Output:
    uint8_t *at
    int64_t records_read
    int64_t records_kept


cdef bint is_anchor(const Rules *rules, int64_t offset) noexcept nogil:
    cdef size_t middle, low = 0, high = (rules.anchors.end - rules.anchors.at) // sizeof(int64_t)
    cdef int64_t anchor = 0
    while low < high:
        middle = (low + high) // 2
        memcpy(&anchor, rules.anchors.at + middle * sizeof(int64_t), sizeof(int64_t))
        if anchor == offset:
            return True
        if anchor < offset:
            low = middle + 1
        else:
            high = middle
    return False


cdef inline bint survives(
    const Rules *rules, const Batch *batch, const Record *record, const md5_digest *digest
) noexcept nogil:
    cdef int64_t offset = plus(batch.base_offset, record.offset_delta)
    if offset >= rules.keep_from:
        return True
    if record.key_size < 0:
        return rules.keep_keyless
    if offset < slot_for(rules.latest, digest).next_offset - 1:
        return False
    return not (
        record.tombstone
        and batch.attributes & DELETE_HORIZON
        and batch.base_timestamp <= rules.expired_by
    )


cdef bint judge(const Rules *rules, Batch batch, Survivors *kept) noexcept nogil:
    cdef Group group
    cdef int64_t timestamp, done = 0
    cdef int i
    kept.count, kept.has_tombstone = 0, False
    kept.first_timestamp = kept.max_timestamp = NO_TIMESTAMP
    while done < batch.count:
        if not read_group(rules.latest, &batch, batch.count - done, &group):
            return False
        for i in range(group.count):
            kept.verdicts[done + i] = survives(rules, &batch, &group.records[i], &group.digests[i])
            if kept.verdicts[done + i]:
                timestamp = timestamp_of(&batch, &group.records[i])
                if kept.count == 0:
                    kept.first_timestamp = timestamp
                kept.max_timestamp = max(kept.max_timestamp, timestamp)
                kept.has_tombstone |= group.records[i].tombstone
                kept.count += 1
        done += group.count
    return batch.records.at == batch.records.end


cdef inline uint8_t *write_record(uint8_t *at, const Record *record, int64_t delta) noexcept nogil:
    cdef uint8_t head[11]  # the attributes and the timestamp delta
    head[0] = 0
    cdef size_t head_size = 1 + write_varint(head + 1, delta)
    cdef size_t tail_size = record.tail.end - record.tail.at
    at += write_varint(at, head_size + tail_size)
    memcpy(at, head, head_size)
    memcpy(at + head_size, record.tail.at, tail_size)
    return at + head_size + tail_size


cdef bint rebuild(Batch batch, const Survivors *kept, int64_t horizon, Output *out) noexcept nogil:
    """`horizon` is negative unless the batch is to get one now."""
    cdef uint8_t *start = out.at
    cdef int attributes = batch.attributes
    cdef int64_t i, base = kept.first_timestamp
    cdef uint64_t delta
    cdef Record record
    memcpy(start, batch.start, HEADER_SIZE)
    out.at += HEADER_SIZE
    if kept.count == 0:
        attributes &= ~DELETE_HORIZON
    else:
        if horizon >= 0:
            attributes |= DELETE_HORIZON
            base = horizon
        elif attributes & DELETE_HORIZON:
            base = batch.base_timestamp
        store(start + MAX_TIMESTAMP_AT, 8, kept.max_timestamp)
        for i in range(batch.count):
            if not read_record(&batch.records, &record):
                return False
            if kept.verdicts[i]:
                delta = <uint64_t>timestamp_of(&batch, &record) - <uint64_t>base
                out.at = write_record(out.at, &record, <int64_t>delta)
    cdef int64_t size = out.at - start
    store(start + LENGTH_AT, 4, size - PREFIX_SIZE)
    store(start + ATTRIBUTES_AT, 2, attributes)
    store(start + BASE_TIMESTAMP_AT, 8, base)
    store(start + COUNT_AT, 4, kept.count)
    store(start + CRC_AT, 4, crc32c(start + ATTRIBUTES_AT, size - ATTRIBUTES_AT))
    return size <= INT32_MAX


cdef Outcome sift(const Rules *rules, Cursor batches, uint8_t *verdicts, Output *out) noexcept nogil:
    cdef Batch batch
    cdef Survivors kept
    cdef int64_t horizon
    kept.verdicts = verdicts
    while batches.at < batches.end:
        if not read_batch(&batches, &batch) or not judge(rules, batch, &kept):
            return MALFORMED
        out.records_read += batch.count
        out.records_kept += kept.count
        horizon = -1
        if kept.has_tombstone and not batch.attributes & DELETE_HORIZON:
            horizon = rules.new_horizon
        if kept.count and kept.count == batch.count and horizon < 0:
            memcpy(out.at, batch.start, batches.at - batch.start)
            out.at += batches.at - batch.start
        elif kept.count or is_anchor(rules, batch.last_offset):
            if not rebuild(batch, &kept, horizon, out):
                return MALFORMED
    return DONE


def filter_batches(batches, OffsetMap latest not None, sieve):
    cdef Borrowed data = borrow(batches), anchors = borrow(sieve.anchors)
    cdef Rules rules = Rules(
        &latest.table,
        sieve.keep_from,
        sieve.keep_keyless,
        sieve.expired_by,
        sieve.new_horizon,
        anchors.bytes,
    )
    cdef size_t size = data.bytes.end - data.bytes.at
    cdef size_t most_records = size // MIN_RECORD_SIZE + 1
    cdef size_t room = size + most_records * MAX_RECORD_GROWTH
    cdef uint8_t *scratch = <uint8_t *>malloc(most_records + room)  # the verdicts, then the output
    if scratch == NULL:
        raise MemoryError
    cdef uint8_t *first = scratch + most_records
    cdef Output out = Output(first, 0, 0)
    cdef PyThreadState *thread
    cdef Outcome outcome
    try:
        latest.claim()
        thread = release_gil(data.bytes)
        outcome = sift(&rules, data.bytes, scratch, &out)
        retake_gil(thread)
        latest.busy = False
        check(outcome)
        return first[: out.at - first], out.records_read, out.records_kept
    finally:
        free(scratch)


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
    cdef const uint8_t *start
    cdef Batch batch
    cdef Stretch peak = Stretch(0, 0, 0), rest = Stretch(0, 0, 0)
    cdef int64_t size
    cdef list outline = []
    while left.at < left.end:
        start = left.at
        read_batch(&left, &batch)  # which passes a compressed batch too, although it refuses it
        size = left.at - start
        if size == 0:
            check(MALFORMED)
        if unindexed_bytes > interval or start == data.bytes.at:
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
