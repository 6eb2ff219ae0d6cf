# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, auto_pickle=False
# cython: binding=False
"""The per-record loops, compiled. python_kernel.py documents each name, and must agree with it."""

cimport cython
from cpython.buffer cimport PyBUF_SIMPLE, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_Resize
from cpython.pystate cimport PyThreadState
from libc.stdint cimport INT32_MAX, int16_t, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free, malloc, realloc
from libc.string cimport memcmp, memcpy, memset

from protocol.records.batch import BatchHeader, CorruptBatch
from protocol.records.batch import crc32c as library_crc32c

cdef extern from "Python.h":
    PyThreadState *PyEval_SaveThread()
    void PyEval_RestoreThread(PyThreadState *thread)

cdef enum:
    # Less work than this takes microseconds, and getting the GIL back can take milliseconds.
    MIN_BYTES_WITHOUT_GIL = 32768
    MAX_MISFITS = 1000

cdef enum Outcome:
    DONE
    STOPPED  # early: at a match, or with the map full
    MALFORMED
    NO_MEMORY

include "_format.pxi"


@cython.final
@cython.internal
@cython.freelist(4)
cdef class Borrowed:
    """Keeps an object's bytes in place for as long as it lives."""

    cdef Py_buffer view
    cdef Cursor bytes

    def __dealloc__(self):
        PyBuffer_Release(&self.view)


cdef inline Borrowed borrow(source):
    cdef Borrowed data = Borrowed.__new__(Borrowed)
    PyObject_GetBuffer(source, &data.view, PyBUF_SIMPLE)
    data.bytes.at = <const uint8_t *>data.view.buf
    data.bytes.end = data.bytes.at + data.view.len
    return data


cdef inline PyThreadState *release_gil(Cursor work) noexcept:
    return PyEval_SaveThread() if work.end - work.at >= MIN_BYTES_WITHOUT_GIL else NULL


cdef inline void retake_gil(PyThreadState *thread) noexcept:
    if thread != NULL:
        PyEval_RestoreThread(thread)


cdef int check(Outcome outcome) except -1:
    if outcome == MALFORMED:
        raise CorruptBatch("the records do not parse, or do not fill their batch exactly")
    if outcome == NO_MEMORY:
        raise MemoryError
    return 0


include "_offset_map.pxi"
include "_filter.pxi"
include "_outline.pxi"
include "_encoding.pxi"


cdef struct Scan:
    int64_t max_timestamp
    bint in_order
    int keyless_count
    int untimely_count
    int32_t keyless[MAX_MISFITS]
    int32_t untimely[MAX_MISFITS]


cdef Outcome scan(
    Cursor records, int32_t count, int64_t base, int64_t earliest, int64_t latest, bint keyed,
    Scan *found,
) noexcept nogil:
    cdef Record record
    cdef int64_t timestamp
    cdef int32_t index
    found.max_timestamp, found.in_order = NO_TIMESTAMP, True
    found.keyless_count = found.untimely_count = 0
    for index in range(count):
        if not read_record(&records, &record):
            return MALFORMED
        timestamp = plus(base, record.timestamp_delta)
        found.max_timestamp = max(found.max_timestamp, timestamp)
        found.in_order &= record.offset_delta == index
        if keyed and record.key_size < 0:
            if found.keyless_count < MAX_MISFITS:
                found.keyless[found.keyless_count] = index
                found.keyless_count += 1
        elif not earliest <= timestamp <= latest and timestamp != NO_TIMESTAMP:
            if found.untimely_count < MAX_MISFITS:
                found.untimely[found.untimely_count] = index
                found.untimely_count += 1
    return DONE if count >= 0 and records.at == records.end else MALFORMED


def scan_records(
    records, int32_t count, int64_t base_timestamp, int64_t earliest, int64_t latest, bint keyed
):
    cdef Borrowed data = borrow(records)
    cdef Scan found
    cdef PyThreadState *thread = release_gil(data.bytes)
    cdef Outcome outcome = scan(data.bytes, count, base_timestamp, earliest, latest, keyed, &found)
    retake_gil(thread)
    check(outcome)
    keyless = [index for index in found.keyless[: found.keyless_count]]
    untimely = [index for index in found.untimely[: found.untimely_count]]
    return found.max_timestamp, found.in_order, keyless, untimely


cdef bint is_valid(Cursor data, int64_t earliest, int64_t latest, bint keyed) noexcept nogil:
    cdef Batch batch
    cdef Scan found
    cdef const uint8_t *start = data.at
    cdef bint plain = read_batch(&data, &batch)
    if data.at == start or data.at != data.end:
        return False
    if not (
        start[MAGIC_AT] == MAGIC
        and not batch.attributes & ~(TRANSACTIONAL | CODEC_MASK)
        and batch.base_offset == 0 < batch.count == batch.last_offset + 1
        and (start[PRODUCER_ID_AT] >= 0x80 or start[BASE_SEQUENCE_AT] < 0x80)
    ):
        return False
    cdef int32_t count = <int32_t>batch.count
    return not plain or (
        scan(batch.records, count, batch.base_timestamp, earliest, latest, keyed, &found) == DONE
        and found.keyless_count == found.untimely_count == 0
        and found.max_timestamp == batch.max_timestamp
    )


def header_if_valid(batch, int64_t earliest, int64_t latest, bint keyed):
    cdef Borrowed data = borrow(batch)
    cdef const uint8_t *start = data.bytes.at
    cdef Py_ssize_t size = data.view.len
    cdef uint32_t crc
    if size < HEADER_SIZE:
        return None
    if <size_t>size < crc32c_worth_a_library():
        crc = crc32c(start + ATTRIBUTES_AT, size - ATTRIBUTES_AT)
    else:
        crc = library_crc32c(batch[ATTRIBUTES_AT:])
    if crc != load(start + CRC_AT, 4):
        return None
    cdef PyThreadState *thread = release_gil(data.bytes)
    cdef bint verdict = is_valid(data.bytes, earliest, latest, keyed)
    retake_gil(thread)
    if not verdict:
        return None
    return BatchHeader(
        0,
        <int32_t>load(start + LENGTH_AT, 4),
        <int32_t>load(start + LEADER_EPOCH_AT, 4),
        <int>MAGIC,
        crc,
        load(start + ATTRIBUTES_AT, 2),
        <int32_t>load(start + LAST_OFFSET_DELTA_AT, 4),
        <int64_t>load(start + BASE_TIMESTAMP_AT, 8),
        <int64_t>load(start + MAX_TIMESTAMP_AT, 8),
        <int64_t>load(start + PRODUCER_ID_AT, 8),
        <int16_t>load(start + PRODUCER_EPOCH_AT, 2),
        <int32_t>load(start + BASE_SEQUENCE_AT, 4),
        <int32_t>load(start + COUNT_AT, 4),
    )


def stamp(batch, int64_t base_offset, int32_t leader_epoch):
    cdef Borrowed data = Borrowed.__new__(Borrowed)
    PyObject_GetBuffer(batch, &data.view, PyBUF_WRITABLE)
    if data.view.len < HEADER_SIZE:
        raise CorruptBatch("the batch is shorter than its header")
    store(<uint8_t *>data.view.buf, 8, base_offset)
    store(<uint8_t *>data.view.buf + LEADER_EPOCH_AT, 4, leader_epoch)


cdef Outcome search(
    Cursor batches, int64_t target, int64_t min_offset, int64_t *offset, int64_t *timestamp
) noexcept nogil:
    cdef Batch batch
    cdef Record record
    cdef int64_t _
    while batches.at < batches.end:
        if not read_batch(&batches, &batch):
            return MALFORMED
        if batch.max_timestamp < target:
            continue
        for _ in range(batch.count):
            if not read_record(&batch.records, &record):
                return MALFORMED
            offset[0] = plus(batch.base_offset, record.offset_delta)
            timestamp[0] = timestamp_of(&batch, &record)
            if timestamp[0] >= target and offset[0] >= min_offset:
                return STOPPED
        if batch.records.at != batch.records.end:
            return MALFORMED
    return DONE


def find_timestamp(batches, int64_t target, int64_t min_offset):
    cdef Borrowed data = borrow(batches)
    cdef int64_t offset = 0, timestamp = 0
    cdef PyThreadState *thread = release_gil(data.bytes)
    cdef Outcome outcome = search(data.bytes, target, min_offset, &offset, &timestamp)
    retake_gil(thread)
    check(outcome)
    return (offset, timestamp) if outcome == STOPPED else None


cdef const uint8_t *skip_sound_batches(Cursor batches, int stop_at) noexcept nogil:
    cdef const uint8_t *start = batches.at
    cdef int64_t size
    while batches.end - start >= HEADER_SIZE:
        size = stated_size(start)
        if (
            not HEADER_SIZE <= size <= batches.end - start
            or start[MAGIC_AT] != MAGIC
            or load(start + ATTRIBUTES_AT, 2) & stop_at
            or load(start + CRC_AT, 4) != crc32c(start + ATTRIBUTES_AT, size - ATTRIBUTES_AT)
        ):
            break
        start += size
    return start


def measure_sound_batches(batches, int stop_at):
    cdef Borrowed data = borrow(batches)
    cdef PyThreadState *thread = release_gil(data.bytes)
    cdef const uint8_t *end = skip_sound_batches(data.bytes, stop_at)
    retake_gil(thread)
    return end - data.bytes.at
