"""Whatever is done to a data directory's files, it is refused with a reason, or its log works.

An input is a list of edits, each a choice of file, a kind, a position and a few bytes.
"""

import struct
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from protocol.records.batch import CorruptBatch, crc32c, iter_batches, read_header, seal
from storage.config import UNLIMITED
from storage.directory.directory import DirectoryRefused, inspect_directory
from storage.recovery.repair import prepare_repair
from storage.segment.segment import DamagedSegment
from tests.storage.lookups import find_max_timestamp, find_time
from tests.storage.rig import NOW, Rig, files_under

EDIT = struct.Struct(">BBHB")  # file, kind, position, how many bytes follow
OVERWRITE, INSERT, CUT, REMOVE, RESEAL, RENAME = KINDS = range(6)
SUFFIXES = (".swap", ".cleaned", ".deleted", ".tmp")
SETTINGS = {"compact": True, "segment_bytes": 500, "segment_ms": UNLIMITED}


@cache
def pristine():
    """Two closed segments and an active one, whose end is not synced."""
    with tempfile.TemporaryDirectory() as root:
        rig = Rig(root, **SETTINGS).start()
        for step in range(6):
            rig.epoch = step // 2
            fields = {"producer_id": 1, "producer_epoch": 0, "base_sequence": step}
            rig.append(b"v", timestamp=NOW + step, transactional=True, **fields)
            rig.end_transaction(1, committed=step % 3 == 0)
            rig.append(b"w", timestamp=NOW + step, codec=step % 5)
            if step == 4:
                rig.log.cleaner_offset = 6
                rig.log.raise_start_offset(1)
                rig.flush(closing=True)
                rig.checkpoint()
        rig.log.rest()
        rig.directory.unlock()
        files = {str(path.relative_to(root)): data for path, data in files_under(root).items()}
    return dict(sorted(files.items()))


def edit(name, kind, position=0, data=b""):
    (number,) = (number for number, path in enumerate(pristine()) if path.endswith(name))
    return EDIT.pack(number, kind, position, len(data)) + data


def seeds():
    return [edit(name, kind, 9, b"1") for name in pristine() for kind in KINDS]


def edited(data):
    names, files = list(pristine()), dict(pristine())
    while len(data) >= EDIT.size:
        number, kind, position, size = EDIT.unpack_from(data)
        new, data = data[EDIT.size : EDIT.size + size], data[EDIT.size + size :]
        name, kind = names[number % len(names)], kind % len(KINDS)
        content = bytearray(files.pop(name, b""))
        at = position % (len(content) + 1)
        content[at : {INSERT: at, CUT: None}.get(kind, at + len(new))] = new
        if kind == RESEAL:
            _reseal(name, content)
        if kind != REMOVE:
            files[name + (SUFFIXES[position % 4] if kind == RENAME else "")] = content
    return files


def _reseal(name, content):
    if name.endswith(".snapshot"):
        content[2:6] = crc32c(content[6:]).to_bytes(4)
    elif name.endswith(".log"):
        with suppress(CorruptBatch):
            for batch in iter_batches(content):
                seal(batch, read_header(batch))


def check(data):
    with tempfile.TemporaryDirectory() as root:
        rig = Rig(root, **SETTINGS)
        rig.path.mkdir()
        for name, content in edited(data).items():
            Path(root, name).write_bytes(content)
        try:
            inspect_directory(root)
        except DirectoryRefused:
            return
        rig.start()
        _read(rig.log)
        if job := prepare_repair(rig.log):
            job.run()
            job.finish()
        offset = rig.append(b"the last").base_offset
        rig.restart()
        assert rig.log.read(offset, 1, offset + 1).read().endswith(b"the last\0")
        assert rig.log.end_offset == offset + 1
        rig.directory.unlock()


def _read(log):
    """Synced batches are not checked at start, so a read may be the first to meet damage."""
    start, end = log.start_offset, log.end_offset
    assert log.segments[0].base_offset <= start <= log.last_stable_offset <= end
    log.summary()
    for offset in range(start, min(end, start + 20)):
        with suppress(DamagedSegment):
            if found := log.read(offset, 200, end):
                assert found.read()
                log.aborted_transactions(found.first_offset, found.next_offset)
    with suppress(DamagedSegment):
        find_time(log, NOW + 3, end)
    with suppress(DamagedSegment):
        find_max_timestamp(log, end)
