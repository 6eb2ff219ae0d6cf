# Bytes to messages. Every byte is reached through `take`, which checks it against the end.

cdef struct Input:
    const uint8_t *start
    Py_ssize_t position
    Py_ssize_t size
    int64_t budget  # of elements and tagged fields


cdef inline const uint8_t *take(Input *source, int64_t size) except NULL:
    if not 0 <= size <= source.size - source.position:
        raise Irregular
    source.position += size
    return source.start + source.position - size


cdef inline uint64_t read_unsigned(Input *source, int width) except? 0xFFFFFFFFFFFFFFF0:
    cdef const uint8_t *at = take(source, width)
    cdef uint64_t number = 0
    cdef int i
    for i in range(width):
        number = number << 8 | at[i]
    return number


cdef inline int64_t read_signed(Input *source, int width) except? -2:
    cdef int spare = 64 - 8 * width
    return <int64_t>(read_unsigned(source, width) << spare) >> spare


cdef inline int64_t read_varint(Input *source) except -1:
    cdef int64_t number = 0, byte
    cdef int shift
    for shift in range(0, 35, 7):
        byte = take(source, 1)[0]
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return number
    raise Irregular


cdef inline int spend(Input *source, int64_t count, int64_t size_of_each) except -1:
    if not 0 <= count <= source.budget or count * size_of_each > source.size - source.position:
        raise Irregular
    source.budget -= count
    return 0


cdef inline void put(PyObject **arguments, Value field, item) noexcept:
    Py_INCREF(item)
    Py_XDECREF(arguments[field.slot])
    arguments[field.slot] = <PyObject *>item


cdef object read_message(buffer, Py_ssize_t position, Value root, int64_t budget):
    if type(buffer) is not memoryview:
        raise Irregular
    cdef Py_buffer view
    cdef Input source
    PyObject_GetBuffer(buffer, &view, PyBUF_SIMPLE)
    try:
        source = Input(<const uint8_t *>view.buf, 0, view.len, budget)
        if source.start == NULL:  # which `take` could not return
            raise Irregular
        take(&source, position)
        return read_struct(&source, buffer, root)
    finally:
        PyBuffer_Release(&view)


cdef object read_struct(Input *source, buffer, Value layout):
    cdef PyObject *arguments[MAX_FIELDS]
    cdef Py_ssize_t count = len(layout.inline) + len(layout.defaulted), slot
    cdef Value field
    memset(arguments, 0, count * sizeof(PyObject *))
    try:
        for field in layout.inline:
            put(arguments, field, read_value(source, buffer, field))
        for field in layout.defaulted:
            item = field.default if field.make_default is None else field.make_default()
            put(arguments, field, item)
        if layout.flexible:
            read_tags(source, buffer, layout, arguments)
        return PyObject_Vectorcall(layout.cls, arguments, count, NULL)
    finally:
        for slot in range(count):
            Py_XDECREF(arguments[slot])


cdef int read_tags(Input *source, buffer, Value layout, PyObject **arguments) except -1:
    cdef int64_t count = read_varint(source), tag, size, _
    cdef Value field
    spend(source, count, 2)
    for _ in range(count):
        tag = read_varint(source)
        size = read_varint(source)
        for field in layout.tagged:
            if field.tag == tag:
                put(arguments, field, read_value(source, buffer, field))
                break
        else:
            take(source, size)
    return 0


cdef object read_value(Input *source, buffer, Value value):
    cdef Bits bits
    if value.kind == SIGNED:
        return read_signed(source, value.width)
    if value.kind == UNSIGNED:
        return read_unsigned(source, value.width)
    if value.kind == BOOL:
        return take(source, 1)[0] != 0
    if value.kind == FLOAT:
        bits.number = read_unsigned(source, value.width)
        return bits.real
    if value.kind == UUID:
        return PyBytes_FromStringAndSize(<const char *>take(source, value.width), value.width)
    if value.kind != STRUCT:
        return read_with_length(source, buffer, value)
    if value.nullable and (read_varint(source) == 0 if value.has_tag else read_signed(source, 1) < 0):
        return None
    return read_struct(source, buffer, value)


cdef object read_with_length(Input *source, buffer, Value value):
    cdef int64_t size = read_varint(source) - 1 if value.flexible else read_signed(source, value.width)
    cdef int64_t _
    if size == -1 and value.nullable:
        return None
    if value.kind == ARRAY:
        spend(source, size, value.element.smallest_size)
        return [read_value(source, buffer, value.element) for _ in range(size)]
    cdef const char *start = <const char *>take(source, size)
    if value.kind == RECORDS:
        return PySequence_GetSlice(buffer, source.position - size, source.position)
    if value.kind == BYTES:
        return PyBytes_FromStringAndSize(start, size)
    if size > MAX_STRING_BYTES:
        raise Irregular
    if size > MAX_NAME_BYTES:
        return PyUnicode_DecodeUTF8(start, size, "replace")
    return name_at(start, size, value)


cdef inline str name_at(const char *start, Py_ssize_t size, Value value):
    """Clients name one topic or group again and again, and a string that is reused has its hash."""
    cdef Py_ssize_t last_size
    cdef const char *last = PyUnicode_AsUTF8AndSize(value.last_name, &last_size)
    if size != last_size or memcmp(start, last, size) != 0:
        value.last_name = PyUnicode_DecodeUTF8(start, size, "replace")
    return value.last_name
