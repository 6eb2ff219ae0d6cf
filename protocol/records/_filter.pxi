# Copies batches, leaving out the records that the rules do not keep.

cdef enum:
    MAX_RECORD_GROWTH = 10  # nine bytes of timestamp delta and one of length

cdef struct Rules:
    const Table *latest
    int64_t keep_from
    bint keep_keyless
    int64_t expired_by
    int64_t new_horizon
    Cursor anchors

cdef enum Verdict:  # one byte for each record
    DROPPED = 0
    KEPT = 1
    KEPT_TOMBSTONE = 3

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
    const Rules *rules, const Entry *entry, const md5_digest *digest
) noexcept nogil:
    if entry.offset >= rules.keep_from:
        return True
    if not entry.has_key:
        return rules.keep_keyless
    if entry.offset < slot_for(rules.latest, digest).next_offset - 1:
        return False
    return not (entry.tombstone and entry.has_horizon and entry.horizon <= rules.expired_by)


cdef bint judge(const Rules *rules, Cursor batches, uint8_t *verdicts) noexcept nogil:
    cdef Walk walk = begin_walk(batches)
    cdef Group group
    cdef int i
    while read_group(rules.latest, &walk, &group):
        for i in range(group.count):
            verdicts[i] = DROPPED
            if survives(rules, &group.entries[i], &group.digests[i]):
                verdicts[i] = KEPT_TOMBSTONE if group.entries[i].tombstone else KEPT
        verdicts += group.count
    return not walk.malformed


cdef inline uint8_t *write_record(uint8_t *at, const Record *record, int64_t delta) noexcept nogil:
    cdef uint8_t head[11]  # the attributes and the timestamp delta
    head[0] = 0
    cdef size_t head_size = 1 + write_varint(head + 1, delta)
    cdef size_t tail_size = record.tail.end - record.tail.at
    at += write_varint(at, head_size + tail_size)
    memcpy(at, head, head_size)
    memcpy(at + head_size, record.tail.at, tail_size)
    return at + head_size + tail_size


cdef bint rebuild(Batch batch, const uint8_t *verdicts, int64_t horizon, Output *out) noexcept nogil:
    """`horizon` is negative unless the batch is to get one now."""
    cdef uint8_t *start = out.at
    cdef int attributes = batch.attributes | (DELETE_HORIZON if horizon >= 0 else 0)
    cdef int64_t base = horizon if horizon >= 0 else batch.base_timestamp
    cdef int64_t i, size, timestamp, count = 0, max_timestamp = NO_TIMESTAMP
    cdef Record record
    memcpy(start, batch.start, HEADER_SIZE)
    out.at += HEADER_SIZE
    for i in range(batch.count):
        if verdicts[i] == DROPPED:
            if not skip_field(&batch.records, &size):
                return False
            continue
        if not read_record(&batch.records, &record):
            return False
        timestamp = timestamp_of(&batch, &record)
        if count == 0 and not attributes & DELETE_HORIZON:
            base = timestamp
        max_timestamp = max(max_timestamp, timestamp)
        out.at = write_record(out.at, &record, <int64_t>(<uint64_t>timestamp - <uint64_t>base))
        count += 1
    if count == 0:
        attributes &= ~DELETE_HORIZON
        base, max_timestamp = NO_TIMESTAMP, batch.max_timestamp
    size = out.at - start
    store(start + LENGTH_AT, 4, size - PREFIX_SIZE)
    store(start + ATTRIBUTES_AT, 2, attributes)
    store(start + BASE_TIMESTAMP_AT, 8, base)
    store(start + MAX_TIMESTAMP_AT, 8, max_timestamp)
    store(start + COUNT_AT, 4, count)
    store(start + CRC_AT, 4, crc32c(start + ATTRIBUTES_AT, size - ATTRIBUTES_AT))
    return size <= INT32_MAX


cdef Outcome filter_into(const Rules *rules, Cursor batches, uint8_t *verdicts, Output *out) noexcept nogil:
    cdef Batch batch
    cdef int64_t i, judged, kept, horizon
    cdef uint8_t strongest
    if not judge(rules, batches, verdicts):
        return MALFORMED
    while batches.at < batches.end:
        if not read_batch(&batches, &batch):
            return MALFORMED
        judged = 0 if batch.attributes & CONTROL else batch.count
        kept, strongest, horizon = 0, DROPPED, -1
        for i in range(judged):
            kept += verdicts[i] & KEPT
            strongest |= verdicts[i]
        if strongest == KEPT_TOMBSTONE and not batch.attributes & DELETE_HORIZON:
            horizon = rules.new_horizon
        if batch.attributes & CONTROL or (kept and kept == judged and horizon < 0):
            memcpy(out.at, batch.start, batches.at - batch.start)
            out.at += batches.at - batch.start
        elif kept or is_anchor(rules, batch.last_offset):
            if not rebuild(batch, verdicts, horizon, out):
                return MALFORMED
        out.records_read += judged
        out.records_kept += kept
        verdicts += judged
    return DONE


def filter_batches(batches, OffsetMap latest not None, given):
    cdef Borrowed data = borrow(batches), anchors = borrow(given.anchors)
    cdef Rules rules = Rules(
        &latest.table,
        given.keep_from,
        given.keep_keyless,
        given.expired_by,
        given.new_horizon,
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
        outcome = filter_into(&rules, data.bytes, scratch, &out)
        retake_gil(thread)
        latest.busy = False
        check(outcome)
        return first[: out.at - first], out.records_read, out.records_kept
    finally:
        free(scratch)
