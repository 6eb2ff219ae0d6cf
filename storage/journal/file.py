"""One file of the journal, named for its generation. The methods block."""

import os
import re
from functools import cached_property

from storage.fs.files import Bytes, OpenFile
from storage.fs.folder import File, Folder
from storage.journal.frames import ENTRY, GENERATION_BYTES, Contents, format_frame, parse_frames

JOURNAL, SPARE = ".journal", ".spare"
# A sync that need not record a new size is quicker, so zeros are written ahead, in growing steps.
MAX_STEP_BYTES = 1 << 20

_NAME = re.compile(rf"[0-9a-f]{{{2 * GENERATION_BYTES}}}(\..+)")


class JournalFile:
    def __init__(self, file: File, generation: bytes) -> None:
        """`file` is the file of that generation, or a spare one that is to become it."""
        self.file = file
        self.size = 0  # of its frames
        self.first_segments: dict[bytes, int] = {}  # for each log that has entries, by its id
        self.is_copy = False  # so it has no bytes but its entries
        self._generation = generation
        self._handle: OpenFile | None = None
        self._allocated = 0

    @classmethod
    def new(cls, folder: Folder, spare: File | None) -> "JournalFile":
        """Touches nothing: the first `append` makes the file."""
        generation = os.urandom(GENERATION_BYTES)
        return cls(spare or File(folder, generation.hex() + JOURNAL), generation)

    @classmethod
    def copy_of(cls, files: "list[JournalFile]", log_ids: set[bytes]) -> "JournalFile":
        """A new file, synced, with the entries that `files` have for those logs."""
        copy, pieces = cls.new(files[0].file.folder, None), list[Bytes]()
        copy.is_copy = True
        for log_id in log_ids:
            extents = (extent for each in files for extent in each.contents.extents.get(log_id, ()))
            for base_offset, position, data in sorted(extents):
                copy.first_segments.setdefault(log_id, base_offset)
                pieces += [ENTRY.pack(log_id, base_offset, position, len(data)), data]
        try:
            copy.append(pieces)
        except OSError:
            copy.file.unlink()
            raise
        return copy

    @cached_property
    def contents(self) -> Contents:
        """Ask only once nothing more is appended."""
        return parse_frames(self._generation, self.file.folder.read(self.file.name) or b"")

    def append(self, pieces: list[Bytes]) -> None:
        """Returns once those entries are durable. After an exception, append no more."""
        files, is_first = self.file.folder.files, self._handle is None
        handle = self._handle = self._handle or self._open()
        frame = format_frame(self._generation, pieces)
        end = self.size + sum(map(len, frame))
        files.write(handle, frame, self.size)
        if end > self._allocated:
            step = min(4 * end, MAX_STEP_BYTES)
            zeros = bytes(step if end - self.size < MAX_STEP_BYTES // 8 else 0)
            files.write(handle, zeros, end)
            self._allocated = end + len(zeros)
        files.sync(handle)
        if is_first:
            self.file.folder.sync()
        self.size = end

    def set_aside(self) -> None:
        """Makes it a spare file, which is never replayed."""
        self.file.rename(self._generation.hex() + SPARE)

    def _open(self) -> OpenFile:
        if not self.file.name.endswith(SPARE):
            return self.file.create()
        self.file.rename(self._generation.hex() + JOURNAL)
        handle = self.file.folder.files.open(self.file.path)
        self._allocated = handle.size()
        return handle


def journal_files(folder: Folder) -> list[JournalFile]:
    """Those that a data directory has, spare ones too."""
    matches = filter(None, map(_NAME.fullmatch, folder.names()))
    return [
        JournalFile(File(folder, match[0]), bytes.fromhex(match[0].removesuffix(match[1])))
        for match in matches
        if match[1] in (JOURNAL, SPARE)
    ]
