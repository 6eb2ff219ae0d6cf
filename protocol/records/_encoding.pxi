# Encodes the records that the broker writes on its own account.


cdef int append(bytearray target, const void *data, Py_ssize_t size) except -1:
    cdef Py_ssize_t end = len(target)
    PyByteArray_Resize(target, end + size)
    memcpy(PyByteArray_AS_STRING(target) + end, data, size)
    return 0


cdef int append_varint(bytearray target, int64_t number) except -1:
    cdef uint8_t encoded[10]
    return append(target, encoded, write_varint(encoded, number))


cdef int append_field(bytearray target, field) except -1:
    if field is None:
        return append_varint(target, -1)
    cdef Borrowed data = borrow(field)
    append_varint(target, data.view.len)
    return append(target, data.view.buf, data.view.len)


cdef int64_t append_records(bytearray encoded, records, int64_t base_timestamp) except? -2:
    """Returns the largest timestamp."""
    cdef bytearray body
    cdef int64_t delta, timestamp, max_timestamp = base_timestamp
    for delta, record in enumerate(records):
        body, timestamp, headers = bytearray(), record.timestamp, record.headers
        body.append(0)  # attributes
        append_varint(body, <int64_t>(<uint64_t>timestamp - <uint64_t>base_timestamp))
        append_varint(body, delta)
        append_field(body, record.key)
        append_field(body, record.value)
        append_varint(body, len(headers))
        for name, value in headers:
            append_field(body, name.encode())
            append_field(body, value)
        append_field(encoded, body)
        max_timestamp = max(max_timestamp, timestamp)
    return max_timestamp


def encode_records(records, int64_t base_timestamp):
    cdef bytearray encoded = bytearray()
    append_records(encoded, records, base_timestamp)
    return encoded


def encode_batch(records, int16_t attributes, int64_t producer_id, int16_t epoch, int32_t sequence):
    cdef int64_t base_timestamp = records[0].timestamp, count = len(records)
    cdef bytearray batch = bytearray()
    PyByteArray_Resize(batch, HEADER_SIZE)
    cdef int64_t max_timestamp = append_records(batch, records, base_timestamp)
    cdef uint8_t *start = <uint8_t *>PyByteArray_AS_STRING(batch)
    cdef Py_ssize_t size = len(batch)
    if size > INT32_MAX:
        raise OverflowError(f"a batch cannot hold {size} bytes")
    store(start, 8, 0)
    store(start + LENGTH_AT, 4, size - PREFIX_SIZE)
    store(start + LEADER_EPOCH_AT, 4, <uint64_t>NO_LEADER_EPOCH)
    store(start + MAGIC_AT, 1, MAGIC)
    store(start + ATTRIBUTES_AT, 2, attributes)
    store(start + LAST_OFFSET_DELTA_AT, 4, count - 1)
    store(start + BASE_TIMESTAMP_AT, 8, base_timestamp)
    store(start + MAX_TIMESTAMP_AT, 8, max_timestamp)
    store(start + PRODUCER_ID_AT, 8, producer_id)
    store(start + PRODUCER_EPOCH_AT, 2, epoch)
    store(start + BASE_SEQUENCE_AT, 4, sequence)
    store(start + COUNT_AT, 4, count)
    store(start + CRC_AT, 4, crc32c(start + ATTRIBUTES_AT, size - ATTRIBUTES_AT))
    return batch
