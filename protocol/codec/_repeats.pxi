# repeats.py documents this class, and must agree with it on every input.

cdef enum:
    MAX_REPEATS = 64
    ID_START = 4
    ID_END = 8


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
        cdef Py_ssize_t size = read_unsigned(&rest, FRAME_SIZE_BYTES), known = len(self.header)
        cdef const uint8_t *frame = start + rest.position
        cdef const char *header = self.header
        if not (
            ID_END <= known <= size <= min(self.max_size, rest.size - rest.position)
            and memcmp(frame, header, ID_START) == 0
            and memcmp(frame + ID_END, header + ID_END, known - ID_END) == 0
        ):
            raise StopIteration
        cdef Py_ssize_t end = rest.position + size
        try:
            request = self.decode(PySequence_GetSlice(self.frames, rest.position, end), known)
        except MalformedMessage:
            raise StopIteration from None
        self.count += 1
        self.bounds[self.count] = end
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
