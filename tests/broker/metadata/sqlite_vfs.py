"""Makes SQLite's own writes and syncs go through a `Files`, so that a test can crash each one.

It wraps SQLite's usual file system layer, whose structs are declared in `sqlite3.h`.
"""

import _sqlite3
import os
from contextlib import contextmanager
from ctypes import (
    CDLL,
    CFUNCTYPE,
    POINTER,
    Structure,
    addressof,
    byref,
    c_char_p,
    c_int,
    c_int64,
    c_void_p,
    string_at,
)

import pytest

OK, FULL = 0, 13
OPEN_CREATE, OPEN_MAIN_JOURNAL = 0x4, 0x800

Write = CFUNCTYPE(c_int, c_void_p, c_void_p, c_int, c_int64)
Truncate = CFUNCTYPE(c_int, c_void_p, c_int64)
Sync = CFUNCTYPE(c_int, c_void_p, c_int)
Open = CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p, c_int, c_void_p)
Delete = CFUNCTYPE(c_int, c_void_p, c_char_p, c_int)


class Methods(Structure):
    _fields_ = (
        ("version", c_int),
        ("close_and_read", c_void_p * 2),
        ("write", Write),
        ("truncate", Truncate),
        ("sync", Sync),
        ("rest", c_void_p * 13),
    )


class Vfs(Structure):
    _fields_ = (
        ("version_and_sizes", c_int * 3),
        ("next", c_void_p),
        ("name", c_char_p),
        ("data", c_void_p),
        ("open", Open),
        ("delete", Delete),
        ("rest", c_void_p * 14),
    )


@contextmanager
def sqlite_through(files):
    """Close the databases that are opened in the block before it ends."""
    library = CDLL(getattr(_sqlite3, "__file__", None))
    if not hasattr(library, "sqlite3_vfs_find"):
        pytest.skip("this Python hides SQLite's functions")
    library.sqlite3_vfs_find.restype = POINTER(Vfs)
    usual = library.sqlite3_vfs_find(None)
    handles, tables, unsynced_names = {}, [], {}

    def open_file(_, name, file, flags, flags_out):
        path = string_at(name).decode()
        if flags & OPEN_CREATE and not os.path.exists(path):
            files.create(path)
        if failure := usual.contents.open(usual, name, file, flags, flags_out):
            return failure
        handles[file] = files.open(path)
        if flags & OPEN_CREATE and flags & OPEN_MAIN_JOURNAL:
            unsynced_names[file] = path
        table = c_void_p.from_address(file)  # an open file starts with the address of its methods
        tables.append(methods := Methods.from_buffer_copy(Methods.from_address(table.value)))
        methods.write, methods.truncate, methods.sync = Write(write), Truncate(truncate), Sync(sync)
        table.value = addressof(methods)
        return OK

    def write(file, data, size, position):
        try:
            files.write(handles[file], string_at(data, size), position)
        except OSError:
            return FULL
        return OK

    def truncate(file, size):
        files.truncate(handles[file], size)
        return OK

    def sync(file, _):
        files.sync(handles[file])
        if path := unsynced_names.pop(file, None):  # as the usual layer does for a journal
            sync_folder_of(path)
        return OK

    def delete(_, name, durably):
        files.unlink(name.decode())
        if durably:
            sync_folder_of(name.decode())
        return OK

    def sync_folder_of(path):
        files.sync_directory(files.open_directory(os.path.dirname(path)))

    vfs = Vfs.from_buffer_copy(usual.contents)
    vfs.name, vfs.open, vfs.delete = b"seam", Open(open_file), Delete(delete)
    library.sqlite3_vfs_register(byref(vfs), 1)
    try:
        yield
    finally:
        library.sqlite3_vfs_unregister(byref(vfs))
        library.sqlite3_vfs_register(usual, 1)
