"""Checks what a data directory's partitions share, and that none of them is missing."""

import asyncio
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from broker.cli.output import Exit, Failure
from broker.cli.verification.findings import Verification, read_if_there
from broker.cli.verification.partition import PartitionCheck, segments_in
from broker.metadata.copies import COPY_FILE
from broker.metadata.restoring import topics_in
from broker.metadata.sqlite import FILE_NAME, JOURNAL_SUFFIX, SqliteStore
from broker.metadata.store import StoreUnavailable
from broker.metadata.topics import Topic
from protocol.topic_partition import TopicPartition
from storage.directory.checkpoints import Saved, read_checkpoints
from storage.directory.directory import CLEAN_MARKER, DAMAGED_JOURNAL_FILE
from storage.directory.inventory import INVENTORY_FILE
from storage.directory.layout import (
    META_FILE,
    DirectoryRefused,
    KafkaDirectory,
    check_identity,
    inspect_directory,
    list_partitions,
)
from storage.journal.file import JOURNAL
from storage.journal.frames import Extent, parse_frames
from storage.log.checkpoint_format import Offsets
from storage.log.log import log_id
from storage.log.topic_id import METADATA_FILE, read_topic_id


def verify(directory: Path, *, deep: bool = False) -> Verification:
    found = Verification()
    try:
        if list_partitions(str(directory)) or any(
            (directory / name).exists() for name in (META_FILE, INVENTORY_FILE)
        ):
            _DirectoryCheck(directory, found).run(deep)
        elif segments_in(directory):
            PartitionCheck(directory, found, Offsets(), [], was_clean=False, deep=deep).run()
        else:
            raise Failure(f"{directory} is neither a data directory nor a partition.", Exit.USAGE)
    except OSError as error:
        raise Failure(f"Cannot read {error.filename}: {error.strerror}.") from None
    return found


class _DirectoryCheck:
    def __init__(self, path: Path, found: Verification) -> None:
        self._path, self._found = path, found
        self._was_clean = (path / CLEAN_MARKER).exists()

    def run(self, deep: bool) -> None:
        # In this order, so that what a running broker does meanwhile never looks like a loss.
        path, found = self._path, self._found
        saved = read_checkpoints(str(path), lambda name: read_if_there(path / name))
        for name in saved.malformed:
            found.add(path / name, "it cannot be parsed")
        self._check_identity(saved)
        journal = self._read_journal()
        present = sorted(list_partitions(str(path)))
        topics = self._read_topics(saved, has_partitions=bool(present))
        for key in present:
            folder, had = path / str(key), saved.offsets.get(key, Offsets())
            topic_id = read_topic_id(str(folder))
            if topic_id and had.topic_id not in (None, topic_id):
                if topics is None or key.topic not in topics or topics[key.topic].id != topic_id:
                    found.add(folder / METADATA_FILE, "it names another topic")
                had = Offsets()
            extents = journal.get(log_id(topic_id or had.topic_id or b"", key.partition), [])
            PartitionCheck(folder, found, had, extents, was_clean=self._was_clean, deep=deep).run()
        for key, had in saved.offsets.items():
            is_in_journal = log_id(had.topic_id or b"", key.partition) in journal
            if key not in present and (had.recovery_point or (had.synced and not is_in_journal)):
                self._check_absent(key, had, topics)

    def _check_identity(self, saved: Saved) -> None:
        try:
            with suppress(KafkaDirectory):  # whose files are checked like ours
                contents = inspect_directory(str(self._path))
                if saved.inventory:
                    identity = contents.cluster_id, contents.node_id
                    check_identity(str(self._path), identity, saved.inventory)
        except DirectoryRefused as refusal:
            self._found.add(self._path / META_FILE, str(refusal))

    def _read_journal(self) -> dict[bytes, list[Extent]]:
        if (marker := self._path / DAMAGED_JOURNAL_FILE).exists():
            self._found.add(marker, "a start found the journal damaged")
        extents: dict[bytes, list[Extent]] = {}
        for file in sorted(self._path.glob(f"*{JOURNAL}")):
            with self._found.reading(file, optional=True):
                generation = bytes.fromhex(file.stem)
                contents = parse_frames(generation, file.read_bytes())
                if contents.damaged_at:  # or a running broker was writing there
                    again = parse_frames(generation, file.read_bytes()).damaged_at
                    for position in sorted(set(contents.damaged_at).intersection(again)):
                        self._found.add(file, f"the frame at byte {position} is damaged")
                for id_, some in contents.extents.items():
                    extents.setdefault(id_, []).extend(some)
        return extents

    def _read_topics(self, saved: Saved, has_partitions: bool) -> dict[str, Topic] | None:
        """None for a cluster's directory, and if the metadata cannot be read."""
        file = self._path / FILE_NAME
        others = {Path(each.folder).with_name(FILE_NAME) for each in self._elsewhere(saved)}
        if (source := next(filter(Path.exists, [file, *others]), None)) is None:
            # Format 1 kept nothing that tells a cluster's directory from a single node's.
            was_there = Path(f"{file}{JOURNAL_SUFFIX}").exists()
            is_ours = saved.inventory is not None and has_partitions
            if (was_there or is_ours) and not (self._path / COPY_FILE).exists():
                self._found.add(file, "it is missing")
            return None
        try:
            topics = {topic.name: topic for topic in asyncio.run(_topics_in(source))}
        except (StoreUnavailable, ValueError) as error:
            self._found.add(source, str(error.__cause__ or error))
            return None
        if has_partitions and not source.stat().st_size:
            self._found.add(source, "it is empty")
        return topics

    def _elsewhere(self, saved: Saved) -> list[Offsets]:
        return [each for each in saved.offsets.values() if Path(each.folder).parent != self._path]

    def _check_absent(
        self, key: TopicPartition, had: Offsets, topics: dict[str, Topic] | None
    ) -> None:
        topic = topics.get(key.topic) if topics is not None else None
        is_deleted = topics is not None and not (topic and had.topic_id in (None, topic.id))
        if not (is_deleted or Path(had.folder).is_dir()):
            # A broker of a cluster that crashed may just have given the partition away.
            is_certain = topics is not None or self._was_clean
            problem = f"it is missing, with the offsets below {had.given_out}"
            self._found.add(Path(had.folder), problem, is_damage=is_certain)


async def _topics_in(file: Path) -> list[Topic]:
    """From a copy, because opening the database may roll it back."""
    with tempfile.TemporaryDirectory(prefix="cordwood-") as folder:
        for name in (FILE_NAME, FILE_NAME + JOURNAL_SUFFIX):
            with suppress(FileNotFoundError):
                shutil.copyfile(file.with_name(name), Path(folder, name))
        store = SqliteStore(Path(folder, FILE_NAME))
        try:
            return topics_in((await store.list("")).changes)
        finally:
            await store.close()
