"""Sorts the partitions of a request about offsets into those refused and those passed on."""

from collections.abc import Callable, Iterable, Sequence
from itertools import repeat
from typing import Generic, Protocol, TypeVar

from msgspec import Struct

from broker.metadata.image import Image
from broker.metadata.topics import Topic
from protocol.errors import ErrorCode


class Indexed(Protocol):
    partition_index: int


P = TypeVar("P", bound=Indexed)
A = TypeVar("A")


class PartitionChecks(Struct, Generic[P, A]):
    """`answers` become the response. As in Kafka's, the refused partitions come first."""

    _make_answer: Callable[[int, int], A]
    passed: list[tuple[Topic, list[P]]] = []
    answers: dict[str, list[A]] = {}

    def check(self, name: str, entries: Sequence[P], image: Image, *, allowed: bool) -> None:
        topic = image.topics.get(name)
        if not allowed:
            self.refuse(name, entries, ErrorCode.TOPIC_AUTHORIZATION_FAILED)
        elif topic is None:
            self.refuse(name, entries, ErrorCode.UNKNOWN_TOPIC_OR_PARTITION)
        else:
            count, existing = len(topic.partitions), []
            for entry in entries:
                if 0 <= entry.partition_index < count:
                    existing.append(entry)
                else:
                    self.refuse(name, [entry], ErrorCode.UNKNOWN_TOPIC_OR_PARTITION)
            if existing:
                self.passed.append((topic, existing))

    def refuse(self, name: str, entries: Iterable[P], code: ErrorCode) -> None:
        answers = self.answers.setdefault(name, [])
        answers += [self._make_answer(entry.partition_index, code) for entry in entries]

    def answer(self, codes: Iterable[ErrorCode] | ErrorCode) -> None:
        """With a code for each partition that passed, or one for them all."""
        each = repeat(codes) if isinstance(codes, int) else iter(codes)
        for topic, entries in self.passed:
            answers = self.answers.setdefault(topic.name, [])
            for entry in entries:
                answers.append(self._make_answer(entry.partition_index, next(each)))
