# Messages to bytes. Every byte is written through `Output.extend`, which makes room for it.

cdef enum:
    FIRST_CAPACITY = 256
    FRAME_SIZE_BYTES = 4


@cython.final
@cython.internal
@cython.no_gc
@cython.freelist(2)
cdef class Output:
    cdef uint8_t *data
    cdef Py_ssize_t size, capacity
    cdef bint in_parts
    cdef list cuts  # records that were not copied, each with its position
    cdef int64_t cut_bytes
    cdef list error_codes  # those that were written, except 0

    def __dealloc__(self):
        PyMem_Free(self.data)

    cdef inline uint8_t *extend(self, Py_ssize_t size) except NULL:
        if size >= self.capacity - self.size:
            self.grow(max(FIRST_CAPACITY, self.size + size + self.capacity + 1))
        self.size += size
        return self.data + self.size - size

    cdef int grow(self, Py_ssize_t capacity) except -1:
        cdef void *data = PyMem_Realloc(self.data, capacity)
        if data == NULL:
            raise MemoryError
        self.data, self.capacity = <uint8_t *>data, capacity
        return 0

    cdef bytes between(self, Py_ssize_t start, Py_ssize_t end):
        return PyBytes_FromStringAndSize(<char *>self.data + start, end - start)


cdef inline void store(uint8_t *at, int width, uint64_t number) noexcept:
    cdef int i
    for i in range(width):
        at[i] = <uint8_t>(number >> (8 * (width - 1 - i)))


cdef inline int write_signed(Output output, int width, int64_t number) except -1:
    cdef int spare = 64 - 8 * width
    if <int64_t>(<uint64_t>number << spare) >> spare != number:
        raise Irregular
    store(output.extend(width), width, <uint64_t>number)
    return 0


cdef inline int write_varint(Output output, uint64_t number) except -1:
    while number > 0x7F:
        output.extend(1)[0] = <uint8_t>(number | 0x80)
        number >>= 7
    output.extend(1)[0] = <uint8_t>number
    return 0


cdef inline int write_length(Output output, Value value, int64_t length) except -1:
    """-1 is null."""
    if value.flexible:
        return write_varint(output, length + 1)
    return write_signed(output, value.width, length)


cdef int write_bytes(Output output, data, Py_ssize_t expected_size) except -1:
    cdef Py_buffer view
    PyObject_GetBuffer(data, &view, PyBUF_SIMPLE)
    try:
        if view.len != expected_size:
            raise Irregular
        memcpy(output.extend(view.len), view.buf, view.len)
    finally:
        PyBuffer_Release(&view)
    return 0


cdef object write_frame(header, Value root, message, errors):
    cdef Output output = Output.__new__(Output)
    cdef Py_ssize_t start = 0, end
    output.in_parts = True
    output.extend(FRAME_SIZE_BYTES)
    write_bytes(output, header, len(header))
    write_struct(output, root, message)
    cdef int64_t size = output.size - FRAME_SIZE_BYTES + output.cut_bytes
    if size > INT32_MAX:
        raise Irregular
    store(output.data, FRAME_SIZE_BYTES, size)
    if output.error_codes is not None and errors is not None:
        errors.update(output.error_codes)
    if output.cuts is None:
        return output.between(0, output.size)
    parts = []
    for end, records in output.cuts:
        parts += output.between(start, end), records
        start = end
    if start < output.size:
        parts.append(output.between(start, output.size))
    return parts


cdef inline object field_of(message, Value layout, Value field):
    """`getattr`, less the search by name, which misses the processor's cache after a pause."""
    cdef PyObject *item
    if field.offset and type(message) is layout.cls:
        item = (<PyObject **>(<char *><PyObject *>message + field.offset))[0]
        if item != NULL:
            return <object>item
    return getattr(message, field.name)


cdef int write_struct(Output output, Value layout, message) except -1:
    cdef Value field
    for field in layout.inline:
        write_field(output, field, field_of(message, layout, field))
    if layout.flexible:
        write_tags(output, layout, message)
    return 0


cdef int write_tags(Output output, Value layout, message) except -1:
    cdef Value field
    cdef Output section = None, content
    cdef int count = 0
    for field in layout.tagged:
        item = field_of(message, layout, field)
        if item is not field.default and item != field.default:
            section, content = section or Output(), Output()
            write_field(content, field, item)
            write_varint(section, field.tag)
            write_varint(section, content.size)
            memcpy(section.extend(content.size), content.data, content.size)
            count += 1
    write_varint(output, count)
    if count:
        memcpy(output.extend(section.size), section.data, section.size)
    return 0


cdef int write_field(Output output, Value field, item) except -1:
    if item is None and field.optional:
        if field.kind != STRUCT:
            return write_length(output, field, -1 if field.nullable else 0)
        if field.nullable:
            return write_signed(output, 1, 0 if field.has_tag else -1)
        item = field.cls()
    elif field.kind == STRUCT and field.nullable:
        write_signed(output, 1, 1)
    return write_value(output, field, item)


cdef int write_value(Output output, Value value, item) except -1:
    cdef Bits bits
    cdef int64_t number
    cdef Py_ssize_t size
    cdef const char *text
    if value.kind in (SIGNED, UNSIGNED) and not isinstance(item, int):
        raise Irregular
    if value.kind == SIGNED:
        number = item
        write_signed(output, value.width, number)
        if value.is_error_code and number:
            output.error_codes = output.error_codes or []
            output.error_codes.append(number)
    elif value.kind == UNSIGNED:
        bits.number = item
        if bits.number >> 8 * value.width:
            raise Irregular
        store(output.extend(value.width), value.width, bits.number)
    elif value.kind == BOOL:
        write_signed(output, 1, 1 if item else 0)
    elif value.kind == FLOAT:
        bits.real = item
        store(output.extend(value.width), value.width, bits.number)
    elif value.kind == UUID:
        write_bytes(output, <bytes?>item, value.width)
    elif value.kind == STRUCT:
        write_struct(output, value, item)
    elif value.kind == STRING:
        text = PyUnicode_AsUTF8AndSize(item, &size)
        if size > MAX_STRING_BYTES:
            raise Irregular
        write_length(output, value, size)
        memcpy(output.extend(size), text, size)
    else:
        write_contents(output, value, item, len(item))
    return 0


cdef int write_contents(Output output, Value value, item, Py_ssize_t size) except -1:
    write_length(output, value, size)
    if value.kind == ARRAY:
        for element in item:
            write_value(output, value.element, element)
    elif value.kind == RECORDS and not size:
        pass
    elif value.kind == RECORDS and output.in_parts and not isinstance(item, bytes):
        output.cuts = output.cuts or []
        output.cuts.append((output.size, item))
        output.cut_bytes += size
    else:
        write_bytes(output, item, size)
    return 0
