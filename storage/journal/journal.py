"""A data directory's journal: a synced copy of what its segments may not have on disk yet.

Replay writes every entry back without asking. That is safe because of one rule: **before a job
removes or rewrites a segment, a checkpoint frees the journal of that segment's entries.**
"""

from msgspec import Struct

from storage.config import UNLIMITED
from storage.fs.files import Bytes
from storage.fs.folder import File, Folder
from storage.journal.file import SPARE, JournalFile, journal_files
from storage.journal.frames import ENTRY, Extent
from storage.journal.replay import replay
from storage.log.log import Log

MAX_FILE_BYTES = 32 << 20
# A log that has more than this to sync is left out, and syncs its own segment: the bytes are then
# written once. The second limit is for all logs together, and bounds memory while a disk stalls.
MAX_LOG_BYTES = 512 << 10
MAX_WAITING_BYTES = 16 << 20


class _Waiting(Struct):
    """A log's writes since the last commit was prepared."""

    log: Log
    first_offset: int
    first_segment: int
    pieces: list[Bytes]  # of its entries
    size: int = 0  # of their batches


class Journal:
    """The event loop owns it, and no method waits for the disk unless it says so."""

    def __init__(self, folder: Folder) -> None:
        self.damage: list[tuple[str, int]] = []  # files and positions, for the broker to report
        self.torn: list[tuple[str, int]] = []  # likewise
        self._folder = folder
        self._file_bytes = MAX_FILE_BYTES
        self._waiting: dict[bytes, _Waiting] = {}
        self._waiting_bytes = 0
        self._active: JournalFile | None = None
        self._closed: list[JournalFile] = []  # until a checkpoint frees them
        self._spare: JournalFile | None = None

    def load(self) -> None:
        """Takes in what an unclean stop has left. Blocks."""
        disk_bytes = self._folder.files.space(self._folder.path).total
        self._file_bytes = min(MAX_FILE_BYTES, disk_bytes // 32 or MAX_FILE_BYTES)
        self._closed = journal_files(self._folder)
        for each in self._closed:
            if not each.file.name.endswith(SPARE):
                extents, damaged_at, torn_at = each.contents
                each.first_segments = {id_: some[0].base_offset for id_, some in extents.items()}
                self.damage += [(each.file.path, position) for position in damaged_at]
                self.torn += [] if torn_at is None else [(each.file.path, torn_at)]

    @property
    def has_files(self) -> bool:
        return bool(self._active or self._closed or self._spare)

    @property
    def is_full(self) -> bool:
        """Whether its size calls for a checkpoint. It takes commits all the same."""
        return self._active is not None and self._active.size >= self._file_bytes

    def holds(self, log_id: bytes, below: int = UNLIMITED) -> bool:
        """Whether it has entries, or is about to, for a segment whose base is below `below`."""
        bases = [each.first_segments.get(log_id) for each in (*self._closed, self._active) if each]
        if waiting := self._waiting.get(log_id):
            bases.append(waiting.first_segment)
        return any(base is not None and base < below for base in bases)

    def replay(self, log_id: bytes, folder: Folder) -> list[File]:
        """Restores a log's bytes from the closed files. Returns what it wrote to. Blocks."""
        return replay(self.extents(log_id), folder)

    def extents(self, log_id: bytes) -> list[Extent]:
        """A log's bytes in the closed files. Blocks."""
        holders = [each for each in self._closed if log_id in each.first_segments]
        return [extent for each in holders for extent in each.contents.extents.get(log_id, ())]

    def note_write(self, log: Log, batches: list[Bytes], size: int) -> None:
        """`batches` have been written after the end of the log, and do not count in it yet.

        It keeps them until the commit. It copies only views, whose memory is used again.
        """
        waiting = self._waiting.get(log.id)
        if (
            log.config.write_caching
            or size + (waiting.size if waiting else 0) > MAX_LOG_BYTES
            or self._waiting_bytes > MAX_WAITING_BYTES
        ):
            if waiting:
                del self._waiting[log.id]
            return
        segment = log.segments[-1]
        if waiting is None:
            waiting = _Waiting(log, log.end_offset, segment.base_offset, [])
            self._waiting[log.id] = waiting
        pieces = waiting.pieces
        waiting.size += size
        self._waiting_bytes += size
        pieces.append(ENTRY.pack(log.id, segment.base_offset, segment.size, size))
        for batch in batches:
            pieces.append(bytes(batch) if isinstance(batch, memoryview) else batch)

    def discard_waiting(self) -> None:
        """In place of a commit. The logs then have to sync their own segments."""
        self._waiting, self._waiting_bytes = {}, 0

    def prepare_commit(self) -> "Commit | None":
        """One at a time. A log that it leaves out has to sync its own segments."""
        # Entries are of no use unless all that lies before them is durable.
        taken = [
            each
            for each in self._waiting.values()
            if each.first_offset <= each.log.durability.synced_offset < each.log.end_offset
        ]
        self.discard_waiting()
        if not taken:
            return None
        if self._active is None:
            self._active = JournalFile.new(self._folder, self._spare.file if self._spare else None)
            self._spare = None
        for each in taken:
            self._active.first_segments.setdefault(each.log.id, each.first_segment)
        return Commit(self._active, taken)

    def close_file(self) -> None:
        """Later commits go to another file."""
        if self._active is not None:
            self._closed.append(self._active)
            self._active = None

    def prepare_checkpoint(self, keep_spare: bool) -> "JournalCheckpoint":
        """One at a time. Unless `keep_spare`, no byte that was committed so far stays in a file."""
        self.close_file()
        if not keep_spare:  # or else the next commit takes it, while this checkpoint runs
            self._replace_spare(None)
        return JournalCheckpoint(self, list(self._closed), keep_spare)

    def _replace_spare(self, spare: JournalFile | None) -> None:
        if self._spare is not None:
            self._closed.insert(0, self._spare)
        self._spare = spare

    def _forget(self, freed: list[JournalFile], spare: JournalFile | None) -> None:
        self._closed = [each for each in self._closed if each not in freed]
        if spare is not None:
            spare.first_segments, spare.is_copy = {}, False
            self._replace_spare(spare)


class Commit:
    """A job: `run` on a thread, then `finish` on the loop.

    If `run` raises, nobody can tell what the file holds: close it, and sync the logs' segments.
    """

    def __init__(self, file: JournalFile, taken: list[_Waiting]) -> None:
        self.end_offsets = {each.log: each.log.end_offset for each in taken}
        self._file = file
        self._pieces = [piece for each in taken for piece in each.pieces]

    def run(self) -> None:
        self._file.append(self._pieces)

    def finish(self) -> None:
        for log, offset in self.end_offsets.items():
            if offset > log.durability.synced_offset:
                log.durability.synced_offset = offset


class JournalCheckpoint:
    """A job that frees files. Once no commit is writing to them, flush the logs of `log_ids`.

    Add to `kept_ids` those that cannot be flushed: their entries move to a file of their own. Then
    `run` it on a thread, and `finish` it on the loop. What fails is left to the next one.
    """

    def __init__(self, journal: Journal, files: list[JournalFile], keep_spare: bool) -> None:
        self.log_ids = {log_id for each in files for log_id in each.first_segments}
        self.kept_ids: set[bytes] = set()
        self._journal = journal
        self._files = files
        self._keep_spare = keep_spare
        self._spare: JournalFile | None = None

    def run(self) -> None:
        kept = self.kept_ids
        files = self._files = [
            each for each in self._files if not (each.is_copy and kept >= set(each.first_segments))
        ]
        if not files:
            return
        if holders := [each for each in files if kept & each.first_segments.keys()]:
            # Known at once, so that a later checkpoint removes it even if this one fails.
            self._journal._closed.append(JournalFile.copy_of(holders, kept))
        self._spare = files[-1] if self._keep_spare else None
        for each in files:
            if each is self._spare:
                each.set_aside()
            else:
                each.file.unlink()
        files[0].file.folder.sync()

    def finish(self) -> None:
        self._journal._forget(self._files, self._spare)
