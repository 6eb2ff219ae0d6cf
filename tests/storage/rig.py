"""A data directory with one log, worked as the broker works it but on a single thread."""

import errno
from contextlib import contextmanager
from pathlib import Path

import pytest
from msgspec.structs import replace

from protocol.errors import KafkaError
from protocol.records.batch import read_header
from protocol.records.builder import build_batch
from protocol.records.markers import Marker, build_marker
from protocol.records.record import Record, read_records
from protocol.topic_partition import TopicPartition
from storage.clock import Clock
from storage.config import UNLIMITED, LogConfig
from storage.directory.directory import LogDirectory, inspect_directory
from storage.fs.files import Files
from storage.fs.folder import OpenFiles
from storage.log.append import append
from storage.log.replicated import check_replicated
from storage.log.validation import FROM_BROKER, FROM_CLIENT, ValidBatch

PARTITION = TopicPartition("events", 0)
TOPIC_ID = bytes(range(16))
NOW = 1_700_000_000_000

CONFIG = LogConfig(
    schema_validation=(),
    compact=False,
    delete=True,
    segment_bytes=1 << 20,
    segment_ms=UNLIMITED,
    segment_jitter_ms=0,
    segment_index_bytes=1 << 20,
    index_interval_bytes=100,
    preallocate=False,
    retention_ms=-1,
    retention_bytes=-1,
    tiered=False,
    drops_tiered=False,
    local_retention_ms=-1,
    local_retention_bytes=-1,
    file_delete_delay_ms=0,
    delete_retention_ms=1000,
    min_cleanable_dirty_ratio=0.0,
    min_compaction_lag_ms=0,
    max_compaction_lag_ms=UNLIMITED,
    max_message_bytes=1 << 20,
    max_decompressed_message_bytes=1 << 27,
    compression_type="producer",
    compression_gzip_level=-1,
    compression_lz4_level=9,
    compression_zstd_level=3,
    log_append_time=False,
    message_timestamp_before_max_ms=UNLIMITED,
    message_timestamp_after_max_ms=UNLIMITED,
    min_insync_replicas=1,
    unclean_leader_election_enable=False,
    write_caching=False,
    flush_messages=UNLIMITED,
    flush_ms=UNLIMITED,
    cleanup_on_time=False,
    retention_groups=(),
    retention_consumed_ms=-1,
)


class StillClock(Clock):
    def real_ms(self):
        return NOW


class QuickFiles(Files):
    """For tests in which the power stays on."""

    def sync(self, file):
        pass

    def sync_directory(self, directory):
        pass


def batch_of(*values, key=b"key", timestamp=NOW, **fields):
    return build_batch([Record(key, value, timestamp) for value in values], **fields)


def reraise(error):
    raise error


class Rig:
    def __init__(self, path, files=None, **settings):
        self.root = Path(path)
        self.path = self.root / str(PARTITION)
        self.files = files or QuickFiles()
        self.config = replace(CONFIG, **settings)
        self.clock = StillClock()
        self.epoch = 0
        self.directory = self.log = None

    def open_directory(self):
        if self.directory:
            self.directory.unlock()
        self.directory = LogDirectory(str(self.root), self.files, OpenFiles(16), self.clock)
        self.directory.lock()
        self.directory.open("cluster", 1)

    def start(self):
        """On a running rig, this is a restart after `kill -9`."""
        self.open_directory()
        if PARTITION in inspect_directory(str(self.root)).partitions:
            self.log = self.directory.open_log(PARTITION, self.config, UNLIMITED, TOPIC_ID)
        else:
            self.create()
        return self

    def create(self):
        self.log = self.directory.create_log(PARTITION, TOPIC_ID, self.config)

    def stop(self):
        self.flush(closing=True)
        self.checkpoint()
        self.directory.mark_clean()
        self.directory.unlock()

    def restart(self, clean=True):
        if clean:
            self.stop()
        self.start()

    def try_write(self, batches, log=None):
        return append(log or self.log, batches, self.epoch, reraise)

    def write(self, batch, from_client=True):
        origin = FROM_CLIENT if from_client else FROM_BROKER
        (outcome,) = self.try_write([ValidBatch(batch, read_header(batch), origin)])
        if isinstance(outcome, KafkaError):
            raise outcome
        self.log.high_watermark = self.log.end_offset
        return outcome

    def replicate(self, batches):
        self.try_write(check_replicated(memoryview(batches), self.log.end_offset))

    def append(self, *values, **fields):
        return self.write(batch_of(*values, **fields))

    def end_transaction(self, producer_id, committed, producer_epoch=0):
        marker = build_marker(producer_id, producer_epoch, Marker(committed, 0), NOW)
        return self.write(marker, from_client=False)

    def fill(self, segments, batches=10):
        """Each record's value and timestamp tell its offset."""
        for number in range(segments):
            if number:
                self.log.roll()
            for _ in range(batches):
                offset = self.log.end_offset
                self.append(b"%05d" % offset, timestamp=NOW + offset)

    def flush(self, closing=False):
        if job := self.log.prepare_flush(closing):
            job.run()
            job.finish()

    def checkpoint(self):
        if job := self.directory.prepare_checkpoint({PARTITION: self.log}):
            job.run()

    def records(self):
        return [
            record
            for batch in self.log.batches(0)
            if not read_header(batch).is_control
            for record in read_records(batch)
        ]

    def offsets(self):
        return [record.offset for record in self.records()]

    def bases(self):
        return [segment.base_offset for segment in self.log.segments]

    def findings(self):
        return [note.finding for note in self.log.notes]

    def file(self, offset, suffix=".log"):
        return self.path / f"{offset:020d}{suffix}"


class CountedWrites(QuickFiles):
    writes = 0

    def write(self, file, data, position):
        self.writes += 1
        super().write(file, data, position)


class FullDisk(QuickFiles):
    """While `full`, a write stores one byte, or one of its pieces, and fails."""

    full = False

    def write(self, file, data, position):
        if self.full and len(data):
            super().write(file, data[:1], position)
            raise OSError(errno.ENOSPC, "No space left on device")
        super().write(file, data, position)


@contextmanager
def refused(code):
    with pytest.raises(KafkaError) as caught:
        yield
    assert caught.value.code == code


def overwrite(path, position, data):
    with open(path, "r+b") as file:
        file.seek(position)
        file.write(data)


def files_under(root):
    return {path: path.read_bytes() for path in Path(root).rglob("*") if path.is_file()}
