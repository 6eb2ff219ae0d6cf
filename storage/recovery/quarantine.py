"""What recovery does with bytes that are not the segment's next batch.

A torn tail is cut off. Anything else goes to the quarantine folder, and the sound batches after
it become a segment of their own.
"""

import mmap
import os
import re
import sys
from contextlib import suppress

from protocol.records.batch import HEADER_SIZE, MAGIC, has_valid_crc, read_header
from storage.fs.folder import TEMPORARY, File, Folder
from storage.log.notes import Finding, Note
from storage.recovery.audit import Audit
from storage.recovery.loading import fits
from storage.segment.segment import LOG, Segment, file_name

QUARANTINE = "quarantine"

# Where a header may begin: an offset and a length that are not negative, magic 2, no high flags.
_HEADER_START = re.compile(rb"(?=[\0-\x7f].{7}[\0-\x7f].{7}\x02.{4}\0)", re.DOTALL)


def remove_damage(segment: Segment, limit: int, audit: Audit) -> tuple[Note, int | None]:
    """Ends the file at `segment.size`. Also returns the base of the new segment, if there is one.

    Offsets from `limit` belong to later segments. Raises, having lost nothing, if the disk has
    no room for the copies.
    """
    file, start = segment.file, segment.size
    salvaged = moved_to = None
    # Not closed by hand: a traceback may hold views of it.
    data = memoryview(mmap.mmap(file.open().fd, 0, access=mmap.ACCESS_READ))
    end, any_sound = _next_fitting_batch(segment, data, limit)
    padding = re.compile(rb"\0*").fullmatch(data, start)
    if any_sound or (segment.next_offset < min(audit.durable, limit) and not padding):
        moved_to = _quarantine(file, start, data[start:end])
    if end < len(data):
        # Even with nothing before the damage, for the journal may still write to the old file.
        salvaged = read_header(data, end).base_offset
    if moved_to:
        cause = f"{file.name} was damaged at byte {start}"
        audit.lose(segment.next_offset, limit if salvaged is None else salvaged, cause)
    if salvaged is not None:
        name = file_name(salvaged, LOG)
        file.folder.write(name + TEMPORARY, data[end:], sync=True)
        File(file.folder, name + TEMPORARY).rename(name)
        file.folder.sync()
    del data, padding
    if salvaged != segment.base_offset:
        file.truncate(start)
        if moved_to:
            file.sync()
    file.close()
    finding = Finding.QUARANTINED if moved_to else Finding.CUT_TAIL
    return Note(finding, file.path, start, end - start, segment.next_offset, moved_to), salvaged


def has_sound_batch(segment: Segment) -> bool:
    """Anywhere in the file of a segment that has not been loaded."""
    try:
        if not (handle := segment.file.open()).size():
            return False
        data = memoryview(mmap.mmap(handle.fd, 0, access=mmap.ACCESS_READ))
        return _next_fitting_batch(segment, data, sys.maxsize)[1]
    finally:
        segment.close()


def _next_fitting_batch(segment: Segment, data: memoryview, limit: int) -> tuple[int, bool]:
    """Its position, or else the file's size; and whether any batch on the way had a right CRC."""
    start = claimed_end = segment.size
    if len(data) - start >= HEADER_SIZE:
        damaged = read_header(data, start)
        if damaged.magic == MAGIC and damaged.base_offset >= segment.next_offset:
            claimed_end = start + damaged.size
    any_sound, sound_end = False, start
    for match in _HEADER_START.finditer(data, start):
        position = match.start()
        if position < sound_end or len(data) - position < HEADER_SIZE:
            continue
        header = read_header(data, position)
        if not HEADER_SIZE <= header.size <= len(data) - position:
            continue
        if not has_valid_crc(data[position : position + header.size]):
            continue
        # A record's value can look like a batch. Inside the damaged batch, believe one only if
        # the CRC shows that it was the length that was wrong.
        if start < position < claimed_end and not (
            position - start >= HEADER_SIZE and has_valid_crc(data[start:position])
        ):
            continue
        if position > start and fits(segment, header, limit):
            return position, True
        any_sound, sound_end = True, position + header.size
    return len(data), any_sound


def _quarantine(file: File, position: int, content: memoryview) -> str:
    directory = file.folder.parent()
    quarantine = directory.child(QUARANTINE)
    folder = quarantine.child(os.path.basename(file.folder.path))
    for needed in (quarantine, folder):
        with suppress(FileExistsError):
            needed.make()
    name = _free_name(folder, f"{file.name}.{position}")
    folder.write(name, content, sync=True)
    for changed in (folder, quarantine, directory):
        changed.sync()
    return f"{folder.path}/{name}"


def _free_name(folder: Folder, stem: str) -> str:
    name, attempt = stem, 1
    while File(folder, name).exists():
        attempt += 1
        name = f"{stem}.{attempt}"
    return name
