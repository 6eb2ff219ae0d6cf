"""Writes the data directory that an import from Kafka creates.

Its `meta.properties` comes first, in a form that no broker starts on, and is replaced last.
"""

import asyncio
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from broker.cleanup.explain.wording import size_text
from broker.kafka_import.errors import ImportRefused, trying_to
from broker.kafka_import.plan import Plan
from broker.kafka_import.source import Source, SourcePartition
from broker.metadata.sqlite import FILE_NAME, SqliteStore
from broker.metadata.store import Changes, StoreUnavailable
from storage.clock import Clock
from storage.directory.checkpoints import CHECKPOINT_FILES, columns_of
from storage.directory.directory import CLEAN_MARKER, LOCK_FILE, DirectoryRefused, LogDirectory
from storage.directory.layout import META_FILE, UNFINISHED_KEY, format_identity, list_partitions
from storage.fs.files import Files
from storage.fs.folder import TEMPORARY, File, Folder, OpenFiles
from storage.log.checkpoint_format import format_offsets
from storage.log.topic_id import METADATA_FILE, format_topic_id

UNFINISHED = f"{UNFINISHED_KEY}=true\n".encode()

_OPEN_FILES = 16
_MAY_BE_THERE = {LOCK_FILE, META_FILE + TEMPORARY, "lost+found"}


def write_target(path: Path, source: Source, plan: Plan) -> None:
    """Leaves all of the copy, synced, or nothing that starts. Raises ImportRefused."""
    for each in source.directories:
        if path.resolve().is_relative_to(each.path):
            raise ImportRefused(f"{path} is inside {each.path}, which has to stay as it is")
    with trying_to("write to", path), _filling(path) as directory:
        folder = directory.folder
        if plan.size > (free := shutil.disk_usage(path).free):
            raise ImportRefused(f"{path} has room for {size_text(free)} of {size_text(plan.size)}")
        for key, partition in plan.partitions.items():
            _copy_partition(partition, folder.child(str(key)), plan.topics[key.topic].id)
        columns = columns_of({key: each.offsets for key, each in plan.partitions.items()})
        for name, column in zip(CHECKPOINT_FILES, columns, strict=True):
            folder.write(name, format_offsets(column), sync=True)
        asyncio.run(_store(path / FILE_NAME, plan.rows()))
        if plan.was_clean:
            directory.mark_clean()
        for each in source.directories:
            each.check_unchanged()
        folder.sync()
        folder.replace(META_FILE, format_identity(plan.cluster_id, plan.node_id))
    with trying_to("write to", path), suppress(PermissionError):
        folder.sync()
        folder.parent().sync()


@contextmanager
def _filling(path: Path) -> Iterator[LogDirectory]:
    is_new = not path.exists()
    if not is_new:
        _check_free(path)  # before a lock file is made in it
    directory = LogDirectory(str(path), Files(), OpenFiles(_OPEN_FILES), Clock())
    try:
        directory.lock()
    except DirectoryRefused as refusal:
        raise ImportRefused(str(refusal)) from None
    try:
        _check_free(path)
        try:
            directory.folder.replace(META_FILE, UNFINISHED)
            directory.folder.sync()
            _remove_copy(path)
            yield directory
        except BaseException:
            with suppress(OSError):
                _remove_copy(path)
                (path / META_FILE).unlink()
            raise
    finally:
        directory.unlock()
        if is_new:
            with suppress(OSError):
                path.rmdir()  # if it is empty


def _check_free(path: Path) -> None:
    """What an interrupted import left may be written over."""
    meta = path / META_FILE
    is_unfinished = meta.exists() and meta.read_bytes() == UNFINISHED
    if not is_unfinished and set(os.listdir(path)) - _MAY_BE_THERE:
        raise ImportRefused(f"{path} is not empty, and was left as it is")


def _remove_copy(path: Path) -> None:
    for key in list_partitions(str(path)):
        shutil.rmtree(path / str(key))
    for name in (*CHECKPOINT_FILES, CLEAN_MARKER, FILE_NAME, f"{FILE_NAME}-journal"):
        (path / name).unlink(missing_ok=True)


def _copy_partition(partition: SourcePartition, folder: Folder, topic_id: bytes) -> None:
    folder.make()
    folder.write(METADATA_FILE, format_topic_id(topic_id), sync=True)
    for path in partition.files:
        file = File(folder, path.name)
        try:
            shutil.copyfile(path, file.path)
        except OSError as error:
            raise ImportRefused(f"Cannot copy {path} to {file.path}: {error.strerror}") from None
        # Retention goes by this time where records have none.
        folder.files.set_modified(file.open(), path.stat().st_mtime_ns // 1_000_000)
        file.sync()
        file.close()
    folder.sync()


async def _store(path: Path, rows: Changes) -> None:
    store = SqliteStore(path)
    try:
        await store.write(rows, {})
    except StoreUnavailable as error:
        raise ImportRefused(f"Cannot write to {error}") from None
    finally:
        await store.close()
