"""Making a log roll on demand, and looking at a partition's files."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TypeVar

from harness.batches import Batch, Record, now_ms, read_batches
from harness.client import Client
from harness.waiting import wait_until

T = TypeVar("T")

MINUTE = 60_000
HOUR = 60 * MINUTE
DAY = 24 * HOUR

# A segment's age is measured in record time, so a batch dated an hour later starts a new one.
ROLLING = {"segment.ms": 30 * MINUTE}
# Cleaned whenever anything is dirty.
COMPACTING = ROLLING | {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": 0}


def write_segments(
    client: Client,
    topic: str,
    segments: Iterable[Sequence[Record | bytes]],
    *,
    first_timestamp: int | None = None,
    **options: object,
) -> int:
    """Give each sequence a batch and a segment of its own, in a topic configured with ROLLING.

    The batches are dated an hour apart, by default from two days ago. Returns the next date.
    """
    timestamp = now_ms() - 2 * DAY if first_timestamp is None else first_timestamp
    for records in segments:
        client.produce(topic, *records, timestamp=timestamp, **options)
        timestamp += HOUR
    return timestamp


def segment_file(directory: Path, base_offset: int, suffix: str = ".log") -> Path:
    return directory / f"{base_offset:020}{suffix}"


def map_segments(look: Callable[[Path], T], directory: Path) -> list[T]:
    """Look at every `.log` file in order, and start again if the broker replaces or deletes one."""
    seen: list[T] = []

    def listing() -> list[Path]:
        return sorted(path for path in directory.glob("*.log*") if path.suffix in (".log", ".swap"))

    def saw_all() -> bool:
        paths = listing()
        if any(path.suffix == ".swap" for path in paths):  # its records may be in no `.log`
            return False
        try:
            seen[:] = map(look, paths)
        except FileNotFoundError:
            return False
        return paths == listing()  # a listing can miss both names of a file that is renamed

    wait_until(saw_all, f"the segments in {directory} to keep still")
    return seen


def segment_bases(directory: Path) -> list[int]:
    return map_segments(lambda path: int(path.stem), directory)


def stored_bytes(directory: Path) -> bytes:
    return b"".join(map_segments(Path.read_bytes, directory))


def stored_batches(directory: Path) -> list[Batch]:
    contents = map_segments(Path.read_bytes, directory)
    return [each for content in contents for each in read_batches(content)]


def read_checkpoint(path: Path) -> dict[tuple[str, int], int]:
    """A log directory's checkpoint file, as (topic, partition) -> offset."""
    lines = path.read_text().splitlines() if path.exists() else []
    entries = map(str.split, lines[2:])
    return {(topic, int(partition)): int(offset) for topic, partition, offset in entries}
