"""Writes the journal's bytes back to where they were in a partition's segments."""

from collections.abc import Iterable

from storage.fs.files import is_disk_full
from storage.fs.folder import File, Folder
from storage.journal.frames import Extent
from storage.segment.segment import Segment


def replay(extents: Iterable[Extent], folder: Folder) -> list[File]:
    """Returns the files that it wrote to, none of them synced. Doing it twice does no harm."""
    written = []
    for base_offset, position, data in sorted(extents):
        segment = Segment(folder, base_offset)
        if not segment.file.exists():
            segment.create_files()
        handle = segment.file.open()
        try:
            # Even bytes that look right: after a failed sync they may be in the page cache alone.
            folder.files.write(handle, data, position)
        except OSError as error:
            if not is_disk_full(error) or handle.read(position, len(data)) != data:
                raise
        finally:
            segment.close()
        written.append(segment.file)
    return written
