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


def encode_records(records, int64_t base_timestamp):
    cdef bytearray encoded = bytearray(), body
    cdef int64_t delta, timestamp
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
    return encoded
