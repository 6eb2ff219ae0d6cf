# cython: language_level=3, boundscheck=False, wraparound=False, auto_pickle=False, binding=False
"""Reads and writes regular messages by walking their layout in C.

It explains nothing. Whatever it cannot handle goes to the generated Python, which names the cause.
"""

cimport cython
from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from cpython.ref cimport Py_INCREF, Py_XDECREF, PyObject
from cpython.sequence cimport PySequence_GetSlice
from cpython.unicode cimport PyUnicode_AsUTF8AndSize, PyUnicode_DecodeUTF8
from libc.stdint cimport INT32_MAX, int64_t, uint8_t, uint64_t
from libc.string cimport memcmp, memcpy, memset

import struct
from types import MemberDescriptorType

from protocol.codec import primitives
from protocol.codec.declare import Fixed
from protocol.codec.layout import Array, Blob, smallest_size

cdef extern from "Python.h":
    object PyObject_Vectorcall(object function, PyObject **arguments, size_t count, PyObject *names)

cdef extern from "structmember.h":
    ctypedef struct PyMemberDef:
        Py_ssize_t offset

    ctypedef struct PyMemberDescrObject:
        PyMemberDef *d_member

cdef int64_t MAX_STRING_BYTES = primitives.MAX_STRING_BYTES

cdef enum:
    MAX_FIELDS = 32  # of one struct
    MAX_NAME_BYTES = 255  # a longer string is not kept for reuse

cdef enum Kind:
    SIGNED
    UNSIGNED
    BOOL
    FLOAT
    UUID
    STRING
    BYTES
    RECORDS
    ARRAY
    STRUCT

cdef dict FIXED_KINDS = {"H": UNSIGNED, "?": BOOL, "d": FLOAT, "16s": UUID}
cdef dict BLOB_KINDS = {Blob.STRING: STRING, Blob.BYTES: BYTES, Blob.RECORDS: RECORDS}

cdef union Bits:
    uint64_t number
    double real


class Irregular(Exception):
    """A message for the generated code."""


@cython.final
@cython.internal
@cython.no_gc
cdef class Value:
    """A shape from `layout`, and the field that has it if there is one, in a form that C reads.

    What every field needs is narrow and comes first, since after a pause it is not in the cache.
    """

    cdef uint8_t kind
    cdef uint8_t width  # of a fixed value, or of a length prefix that is no varint
    cdef uint8_t flexible, nullable, optional, has_tag, is_error_code
    cdef int slot  # among the constructor's arguments
    cdef int offset  # of the field's pointer in its struct, or 0 if that is not known
    cdef object default
    cdef Value element
    cdef object cls
    cdef tuple inline, tagged, defaulted
    cdef str last_name  # the last short string that was read
    cdef int64_t tag, smallest_size
    cdef object name, make_default


cdef Value value_of(shape, bint flexible):
    cdef Value value = Value()
    value.last_name = ""
    value.flexible, value.smallest_size = flexible, smallest_size(shape, flexible)
    if isinstance(shape, Fixed):
        value.kind = FIXED_KINDS.get(shape.format, SIGNED)
        value.width = struct.calcsize(">" + shape.format)
    elif isinstance(shape, Blob):
        value.kind, value.width = BLOB_KINDS[shape], 2 if shape is Blob.STRING else 4
    elif isinstance(shape, Array):
        value.kind, value.width, value.element = ARRAY, 4, value_of(shape.element, flexible)
    else:
        if len(shape.cls.__struct_fields__) > MAX_FIELDS:
            raise TypeError(f"{shape.cls.__name__} has more than {MAX_FIELDS} fields")
        value.kind, value.cls = STRUCT, shape.cls
        value.inline, value.tagged = fields_of(shape, shape.inline), fields_of(shape, shape.tagged)
        value.defaulted = value.tagged + fields_of(shape, shape.absent)
    return value


cdef tuple fields_of(layout, fields):
    cdef Value value
    values = []
    for field in fields:
        value = value_of(field.shape, layout.flexible)
        value.name, value.nullable, value.optional = field.name, field.nullable, field.optional
        value.is_error_code = field.is_error_code
        value.slot = layout.cls.__struct_fields__.index(field.name)
        member = getattr(layout.cls, field.name)
        if type(member) is MemberDescriptorType:
            value.offset = (<PyMemberDescrObject *>member).d_member.offset
        value.has_tag, value.tag = field.tag is not None, field.tag or 0
        if field.make_default is not None:
            value.default = field.make_default()
            if value.default is not field.make_default():  # so each message needs its own
                value.make_default = field.make_default
        values.append(value)
    return tuple(values)


include "_reading.pxi"
include "_writing.pxi"
include "_frames.pxi"


@cython.final
cdef class Codec:
    """`generated` is the `Generated` of the same layout, and documents the methods."""

    cdef Value root
    cdef int64_t budget
    cdef object generated, errors

    def __init__(self, layout, generated):
        self.root, self.generated = value_of(layout, layout.flexible), generated
        self.budget, self.errors = layout.max_elements, generated.errors

    def decode(self, buffer, Py_ssize_t position):
        try:
            return read_message(buffer, position, self.root, self.budget)
        except Irregular:
            pass
        return self.generated.decode(buffer, position)

    def encode(self, message):
        cdef Output output = Output.__new__(Output)
        try:
            write_struct(output, self.root, message)
            return output.between(0, output.size)
        except Exception:
            pass
        return self.generated.encode(message)

    def frame(self, header, message):
        try:
            return write_frame(header, self.root, message, self.errors)
        except Exception:
            pass
        return self.generated.frame(header, message)
