"""Kafka's checkpoint text format: a version line, a count line, then a line per entry."""

from collections.abc import Collection
from typing import NamedTuple

from protocol.topic_partition import TopicPartition


class Offsets(NamedTuple):
    """What is saved of a log. Kafka's checkpoint files have only the first four."""

    start: int | None = None
    cleaner: int | None = None
    recovery_point: int | None = None
    high_watermark: int | None = None
    synced: int = 0  # in the segments or the journal
    end: int = 0
    topic_id: bytes | None = None
    folder: str = ""

    @property
    def durable(self) -> int:
        """Whatever the log lacks below this offset has been lost."""
        return max(self.synced, self.recovery_point or 0)

    @property
    def given_out(self) -> int:
        return max(self.end, self.durable, self.high_watermark or 0, self.start or 0)


def format_checkpoint(entries: Collection[tuple[object, ...]]) -> bytes:
    lines = ["0", str(len(entries)), *(" ".join(map(str, entry)) for entry in entries), ""]
    return "\n".join(lines).encode()


def parse_checkpoint(content: bytes) -> list[list[str]]:
    """The fields of each entry. Raises ValueError if the file is malformed."""
    if not content:
        return []
    version, count, *lines = content.decode().splitlines()
    if int(version) != 0 or int(count) != len(lines) or not content.endswith(b"\n"):
        raise ValueError("wrong version or entry count")
    return [line.split() for line in lines]


def format_offsets(offsets: dict[TopicPartition, int]) -> bytes:
    return format_checkpoint([(*partition, offset) for partition, offset in offsets.items()])


def parse_offsets(content: bytes) -> dict[TopicPartition, int]:
    offsets = {
        TopicPartition(topic, int(partition)): int(offset)
        for topic, partition, offset in parse_checkpoint(content)
    }
    if not all(0 <= offset < 2**63 for offset in offsets.values()):
        raise ValueError("an offset is out of range")
    return offsets
