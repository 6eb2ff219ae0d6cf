# frames.py documents each name, and must agree with it on every input.

cdef enum:
    ID_START = 4
    ID_END = 8


cdef inline bint repeats(const uint8_t *frame, Py_ssize_t size, bytes header) noexcept:
    cdef const char *known = header
    return (
        ID_END <= len(header) <= size
        and memcmp(frame, known, ID_START) == 0
        and memcmp(frame + ID_END, known + ID_END, len(header) - ID_END) == 0
    )


def frame_size(frames, Py_ssize_t position):
    cdef Py_buffer view
    PyObject_GetBuffer(frames, &view, PyBUF_SIMPLE)
    cdef Input rest = Input(<const uint8_t *>view.buf, position, view.len, 0)
    try:
        if not 0 <= position <= view.len - FRAME_SIZE_BYTES:
            raise IndexError(position)
        return read_signed(&rest, FRAME_SIZE_BYTES)
    finally:
        PyBuffer_Release(&view)


def id_if_repeated(frame, bytes header not None):
    cdef Py_buffer view
    PyObject_GetBuffer(frame, &view, PyBUF_SIMPLE)
    try:
        if repeats(<const uint8_t *>view.buf, view.len, header):
            return (<const char *>view.buf)[ID_START:ID_END]
        return None
    finally:
        PyBuffer_Release(&view)
