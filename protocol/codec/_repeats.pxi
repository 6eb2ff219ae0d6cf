# repeats.py documents each name, and must agree with it on every input.

cdef enum:
    MAX_REPEATS = 64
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


@cython.final
cdef class Repeats:
    cdef object frames, decode
    cdef bytes header
    cdef Py_buffer view
    cdef Py_ssize_t max_size, count
    cdef Py_ssize_t[MAX_REPEATS + 1] bounds

    def __cinit__(self, frames, bytes header not None, Py_ssize_t max_size, decode):
        self.frames, self.header, self.max_size, self.decode = frames, header, max_size, decode
        PyObject_GetBuffer(frames, &self.view, PyBUF_SIMPLE)

    def __dealloc__(self):
        PyBuffer_Release(&self.view)

    def __iter__(self):
        return self

    def __next__(self):
        cdef const uint8_t *start = <const uint8_t *>self.view.buf
        cdef Input rest = Input(start, self.bounds[self.count], self.view.len, 0)
        if self.count == MAX_REPEATS or rest.size - rest.position < FRAME_SIZE_BYTES:
            raise StopIteration
        cdef Py_ssize_t size = read_unsigned(&rest, FRAME_SIZE_BYTES)
        if not (
            0 <= size <= min(self.max_size, rest.size - rest.position)
            and repeats(start + rest.position, size, self.header)
        ):
            raise StopIteration
        frame = PySequence_GetSlice(self.frames, rest.position, rest.position + size)
        try:
            request = self.decode(frame, len(self.header))
        except MalformedMessage:
            raise StopIteration from None
        self.count += 1
        self.bounds[self.count] = rest.position + size
        return request

    cpdef bytes correlation_id(self, Py_ssize_t index):
        if not 0 <= index < self.count:
            raise IndexError(index)
        cdef const char *frame = <const char *>self.view.buf + self.bounds[index] + FRAME_SIZE_BYTES
        return frame[ID_START:ID_END]

    def size_of_first(self, Py_ssize_t count):
        if not 0 <= count <= self.count:
            raise IndexError(count)
        return self.bounds[count]

    def replies(self, responses, bytes tags not None, frame):
        cdef Output output = Output.__new__(Output)
        cdef Py_ssize_t index
        for index, response in enumerate(responses):
            if response is not None:
                reply = frame(self.correlation_id(index) + tags, response)
                write_bytes(output, reply, len(reply))
        return output.between(0, output.size)
