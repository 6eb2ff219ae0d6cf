# Reading and writing the bytes of batches and records. Every read is checked against an end.

cdef extern from "_crc32c.h" nogil:
    void crc32c_prepare()
    uint32_t crc32c(const uint8_t *data, size_t size)
    size_t crc32c_worth_a_library()

crc32c_prepare()

cdef enum:  # positions in a batch
    LENGTH_AT = 8
    PREFIX_SIZE = 12
    LEADER_EPOCH_AT = 12
    MAGIC_AT = 16
    CRC_AT = 17
    ATTRIBUTES_AT = 21
    LAST_OFFSET_DELTA_AT = 23
    BASE_TIMESTAMP_AT = 27
    MAX_TIMESTAMP_AT = 35
    PRODUCER_ID_AT = 43
    PRODUCER_EPOCH_AT = 51
    BASE_SEQUENCE_AT = 53
    COUNT_AT = 57
    HEADER_SIZE = 61

cdef enum:
    MAGIC = 2
    CODEC_MASK = 0x07
    LOG_APPEND_TIME = 0x08
    TRANSACTIONAL = 0x10
    DELETE_HORIZON = 0x40
    NO_TIMESTAMP = -1
    NO_LEADER_EPOCH = -1
    MIN_RECORD_SIZE = 7

cdef struct Cursor:
    const uint8_t *at
    const uint8_t *end

cdef struct Batch:
    const uint8_t *start
    Cursor records
    int attributes
    int64_t count
    int64_t base_offset
    int64_t last_offset
    int64_t base_timestamp
    int64_t max_timestamp

cdef struct Record:
    int64_t timestamp_delta
    int64_t offset_delta
    const uint8_t *key
    int64_t key_size  # negative for a null key
    bint tombstone
    Cursor tail  # all that follows the timestamp delta


cdef inline int64_t plus(int64_t a, int64_t b) noexcept nogil:
    """Wraps around, where C's signed addition is undefined."""
    return <int64_t>(<uint64_t>a + <uint64_t>b)


cdef inline uint64_t load(const uint8_t *at, int size) noexcept nogil:
    cdef uint64_t number = 0
    cdef int i
    for i in range(size):
        number = number << 8 | at[i]
    return number


cdef inline void store(uint8_t *at, int size, uint64_t number) noexcept nogil:
    cdef int i
    for i in range(size):
        at[i] = <uint8_t>(number >> (8 * (size - 1 - i)))


cdef inline bint read_varint(Cursor *cursor, int bits, int64_t *number) noexcept nogil:
    cdef uint64_t raw = 0
    cdef uint8_t byte
    cdef int shift = 0
    if cursor.at < cursor.end and cursor.at[0] < 0x80:  # most are one byte
        byte = cursor.at[0]
        cursor.at += 1
        number[0] = (byte >> 1) ^ -<int64_t>(byte & 1)
        return True
    if cursor.end - cursor.at > 1 and cursor.at[1] < 0x80:  # and the others two
        raw = cursor.at[0] & 0x7F | <uint64_t>cursor.at[1] << 7
        cursor.at += 2
        number[0] = <int64_t>(raw >> 1) ^ -<int64_t>(raw & 1)
        return True
    while shift < bits and cursor.at < cursor.end:
        byte = cursor.at[0]
        cursor.at += 1
        raw |= <uint64_t>(byte & 0x7F) << shift
        if byte < 0x80:
            if bits == 32:
                raw = <uint32_t>raw
            number[0] = <int64_t>(raw >> 1) ^ -<int64_t>(raw & 1)
            return True
        shift += 7
    return False


cdef inline int write_varint(uint8_t *at, int64_t number) noexcept nogil:
    cdef uint64_t rest = (<uint64_t>number << 1) ^ <uint64_t>(number >> 63)
    cdef int size = 0
    while rest > 0x7F:
        at[size] = <uint8_t>(rest | 0x80)
        rest >>= 7
        size += 1
    at[size] = <uint8_t>rest
    return size + 1


cdef inline bint skip_field(Cursor *cursor, int64_t *size) noexcept nogil:
    if not read_varint(cursor, 32, size) or size[0] > cursor.end - cursor.at:
        return False
    if size[0] > 0:
        cursor.at += size[0]
    return True


cdef inline bint read_record(Cursor *records, Record *record) noexcept nogil:
    cdef int64_t size, headers
    cdef Cursor body
    if not skip_field(records, &size) or size < 1:
        return False
    body.at = records.at - size + 1  # past the attributes
    body.end = records.at
    if not read_varint(&body, 64, &record.timestamp_delta):
        return False
    record.tail = body
    if not read_varint(&body, 32, &record.offset_delta) or not skip_field(&body, &record.key_size):
        return False
    record.key = body.at - max(record.key_size, 0)
    if not skip_field(&body, &size) or not read_varint(&body, 32, &headers) or headers < 0:
        return False
    record.tombstone = size < 0
    while headers:
        if not skip_field(&body, &size) or size < 0 or not skip_field(&body, &size):
            return False
        headers -= 1
    return body.at == body.end


cdef inline int64_t stated_size(const uint8_t *start) noexcept nogil:
    return PREFIX_SIZE + <int64_t><int32_t>load(start + LENGTH_AT, 4)


cdef inline bint read_batch(Cursor *batches, Batch *batch) noexcept nogil:
    """Accepts only a whole batch whose records are not compressed."""
    cdef const uint8_t *start = batches.at
    if batches.end - start < HEADER_SIZE:
        return False
    cdef int64_t size = stated_size(start)
    if not HEADER_SIZE <= size <= batches.end - start:
        return False
    batches.at += size
    batch.start = start
    batch.records.at = start + HEADER_SIZE
    batch.records.end = start + size
    batch.attributes = <int>load(start + ATTRIBUTES_AT, 2)
    batch.count = <int32_t>load(start + COUNT_AT, 4)
    batch.base_offset = <int64_t>load(start, 8)
    batch.last_offset = plus(batch.base_offset, <int32_t>load(start + LAST_OFFSET_DELTA_AT, 4))
    batch.base_timestamp = <int64_t>load(start + BASE_TIMESTAMP_AT, 8)
    batch.max_timestamp = <int64_t>load(start + MAX_TIMESTAMP_AT, 8)
    return batch.count >= 0 and not batch.attributes & CODEC_MASK


cdef inline int64_t timestamp_of(const Batch *batch, const Record *record) noexcept nogil:
    if batch.attributes & LOG_APPEND_TIME:
        return batch.max_timestamp
    return plus(batch.base_timestamp, record.timestamp_delta)
