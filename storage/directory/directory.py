"""One data directory. Its methods block, so call them on threads, except where one says not."""

import errno
import os
from collections.abc import Mapping
from contextlib import suppress

from protocol.records.batch import iter_batches, read_header
from protocol.topic_partition import TopicPartition
from storage.clock import Clock, Timeline
from storage.config import LogConfig
from storage.directory.checkpoints import Checkpoints
from storage.directory.layout import (
    META_FILE,
    Contents,
    DirectoryRefused,
    KafkaDirectory,
    discarded_name,
    format_identity,
    inspect_directory,
    is_blank,
    list_discarded,
    list_partitions,
    upgrade_identity,
)
from storage.fs import platform
from storage.fs.files import Files, OpenFile, refuse_other_case, unless_disk_full
from storage.fs.folder import File, Folder, OpenFiles
from storage.journal.journal import Journal
from storage.log.checkpoint_format import Offsets
from storage.log.epochs import LeaderEpochs
from storage.log.flush import Durability, sync_topic_id
from storage.log.log import Log, log_id
from storage.log.losses import Loss, save_losses
from storage.log.producers import Producers
from storage.log.snapshots import format_snapshot
from storage.log.topic_id import METADATA_FILE, format_topic_id, read_topic_id
from storage.recovery.startup import recover_log
from storage.segment.segment import SNAPSHOT, Segment, file_name

__all__ = [
    "Checkpoint",
    "Contents",
    "DirectoryRefused",
    "KafkaDirectory",
    "LogDirectory",
    "inspect_directory",
]

LOCK_FILE = ".lock"
CLEAN_MARKER = ".kafka_cleanshutdown"
DAMAGED_JOURNAL_FILE = "journal-was-damaged"


class LogDirectory:
    def __init__(self, path: str, files: Files, open_files: OpenFiles, clock: Clock) -> None:
        self.path = os.path.abspath(path)
        self.folder = Folder(self.path, files, open_files)
        self.was_clean = False
        self.had_damaged_journal = False  # at any start since that was last accepted
        self.malformed_checkpoints: list[str] = []  # file names, for the broker to report
        self.checkpoints = Checkpoints(self.folder)
        self.journal = Journal(self.folder)
        self._clock = clock
        self._lock: OpenFile | None = None
        self._unsaved_identity: bytes | None = None

    def lock(self) -> None:
        lock_path = f"{self.path}/{LOCK_FILE}"
        try:
            os.makedirs(self.path, exist_ok=True)
            if not os.access(self.path, os.W_OK | os.X_OK):
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
            while self._lock is None:
                file = OpenFile(os.open(lock_path, os.O_RDWR | os.O_CREAT, 0o666))
                if not platform.try_lock(file.fd):
                    raise DirectoryRefused(f"{self.path} is in use by another broker")
                if os.fstat(file.fd).st_nlink:  # or else its last holder has just removed it
                    self._lock = file
        except OSError as error:
            raise DirectoryRefused(f"Cannot write to {self.path}: {error.strerror}") from None

    def unlock(self) -> None:
        if self._lock is not None:
            with suppress(OSError):
                os.unlink(f"{self.path}/{LOCK_FILE}")
            self._lock = None

    def open(self, cluster_id: str, node_id: int) -> None:
        partitions = set(list_partitions(self.path))
        self.malformed_checkpoints = self.checkpoints.load(partitions, cluster_id, node_id)
        marker = File(self.folder, CLEAN_MARKER)
        identity = self.folder.read(META_FILE)
        self.was_clean = marker.exists() or (identity is None and not partitions)
        marker.unlink()
        self.folder.sync()  # also what a killed broker left unsynced, on which this one will act
        if identity is None:
            self._unsaved_identity = format_identity(cluster_id, node_id)
        else:
            self._unsaved_identity = upgrade_identity(identity)
        self.save_identity()
        self.journal.load()
        if damage := "".join(f"{file} at byte {at}\n" for file, at in self.journal.damage):
            with unless_disk_full():
                self.folder.replace(DAMAGED_JOURNAL_FILE, os.fsencode(damage))
                self.folder.sync()
        self.had_damaged_journal = bool(damage) or File(self.folder, DAMAGED_JOURNAL_FILE).exists()

    def accept_damaged_journal(self) -> None:
        File(self.folder, DAMAGED_JOURNAL_FILE).unlink()
        self.folder.sync()
        self.had_damaged_journal = False

    @property
    def may_use_journal(self) -> bool:
        """Not while a release that knows no journal would still take the directory."""
        return self._unsaved_identity is None

    def save_identity(self) -> None:
        """On a full disk this is left to a later checkpoint."""
        if identity := self._unsaved_identity:
            with unless_disk_full():
                self.folder.replace(META_FILE, identity)
                self.folder.sync()
                with suppress(PermissionError):
                    self.folder.parent().sync()
                self._unsaved_identity = None

    def open_log(
        self,
        partition: TopicPartition,
        config: LogConfig,
        producer_expiration_ms: int,
        topic_id: bytes,
    ) -> Log:
        """From its folder and the journal. An OSError concerns this log alone."""
        folder, id_ = self.folder.child(str(partition)), log_id(topic_id, partition.partition)
        if self.journal.holds(id_) and not os.path.exists(folder.path):  # it was never synced
            self.checkpoints.clear_name(partition)
            folder.make()
        if read_topic_id(folder.path) is None:
            with unless_disk_full():  # synced, as recovery may remove the last segment
                folder.write(METADATA_FILE, format_topic_id(topic_id), sync=True)
        self.journal.replay(id_, folder)
        saved = self.checkpoints.get(partition)
        if saved.topic_id not in (None, topic_id):
            saved = Offsets()
        log = recover_log(folder, config, Timeline(self._clock), saved, self.was_clean)
        log.id, log.on_write = id_, self.journal.note_write
        log.expire_producers(producer_expiration_ms)
        if max(saved.cleaner or 0, saved.high_watermark or 0) > log.end_offset:
            with unless_disk_full():  # before new records grow into what the old entries claim
                self.checkpoints.save({partition: log})
        return log

    def create_log(self, partition: TopicPartition, topic_id: bytes, config: LogConfig) -> Log:
        """The log's first flush makes it durable."""
        folder = self.folder.child(str(partition))
        refuse_other_case(folder.path)
        if os.path.exists(folder.path):
            if not is_blank(folder.path):
                raise FileExistsError(errno.EEXIST, "a log is there already", folder.path)
            folder.erase()
        self.checkpoints.clear_name(partition)
        folder.make()
        segment = Segment(folder, 0)
        segment.may_have_empty_batches = False
        try:
            folder.write(METADATA_FILE, format_topic_id(topic_id), sync=False)
            segment.create_files()
        except OSError:
            with suppress(OSError):
                folder.erase()
            raise
        timeline = Timeline(self._clock)
        log = Log(folder, config, timeline, [segment], Producers(), LeaderEpochs(), Durability())
        log.id, log.on_write = log_id(topic_id, partition.partition), self.journal.note_write
        return log

    def replace_folder(self, partition: TopicPartition, topic_id: bytes, had: Offsets) -> None:
        """For a folder that is gone: makes one whose log goes on above every offset that it had.

        The partition can then be opened, and has all that lay before as its loss.
        """
        id_, end = log_id(topic_id, partition.partition), had.given_out
        for extent in self.journal.extents(id_):
            end = max([end, *(read_header(each).next_offset for each in iter_batches(extent.data))])
        folder = self.folder.child(discarded_name(partition))  # so that a crash leaves nothing
        folder.make()
        folder.write(METADATA_FILE, format_topic_id(topic_id), sync=True)
        Segment(folder, end).create_files()
        folder.write(file_name(end, SNAPSHOT), format_snapshot(Producers()), sync=True)
        save_losses(folder, [Loss(had.start or 0, end, f"{had.folder} is gone", examined=True)])
        if os.path.exists(blank := f"{self.path}/{partition}") and is_blank(blank):
            self.folder.child(str(partition)).erase()
        folder.rename(str(partition))
        self.folder.sync()

    def sync_from_journal(self, log: Log) -> None:
        """Makes what the journal holds of a log durable, although a sync of that log has failed.

        Syncing again would prove nothing, but writing again and then syncing does.
        """
        for file in self.journal.replay(log.id, log.folder):
            file.sync()
            file.close()
        sync_topic_id(log.folder)
        log.folder.sync()
        self.folder.sync()

    def discard(self, partition: TopicPartition, log: Log | None) -> Folder:
        """Durably frees the partition's name. Returns its folder, to `erase` later."""
        folder = log.folder if log else self.folder.child(str(partition))
        if log:
            log.deleted = True
        folder.rename(discarded_name(partition))
        self.folder.sync()
        self.checkpoints.forget(partition)
        return folder

    def leftovers(self) -> list[Folder]:
        return [self.folder.child(name) for name in list_discarded(self.path)]

    def prepare_checkpoint(self, logs: Mapping[TopicPartition, Log]) -> "Checkpoint | None":
        """On the loop, with any of this directory's logs. None if the files are up to date."""
        if self._unsaved_identity or self.checkpoints.differ_from(logs):
            return Checkpoint(self, dict(logs))
        return None

    def mark_clean(self) -> None:
        """The last step of a shutdown in which every log had its closing flush.

        The journal must have no files left.
        """
        files = self.folder.files
        with unless_disk_full():
            marker = File(self.folder, CLEAN_MARKER).create()
            with unless_disk_full():  # only its presence counts
                files.write(marker, b'{"version":0,"brokerEpoch":-1}', 0)
                files.sync(marker)
            self.folder.sync()


class Checkpoint:
    """A job: `run` on a thread. If it raises, the next one makes up for it."""

    def __init__(self, directory: LogDirectory, logs: dict[TopicPartition, Log]) -> None:
        self._directory = directory
        self._logs = logs

    def run(self) -> None:
        self._directory.checkpoints.save(self._logs)
        self._directory.save_identity()
