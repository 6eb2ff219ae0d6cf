"""The questions to a transaction coordinator that are under way for one partition."""

from collections.abc import Iterator
from contextlib import contextmanager

from protocol.errors import ErrorCode, KafkaError


class Verifications:
    """An answer that a marker has overtaken is void: a write would open a transaction that nobody
    ends. So is one that comes after a change of leader.
    """

    __slots__ = ("_questions", "_voided")

    def __init__(self) -> None:
        self._questions: dict[object, tuple[int, ErrorCode]] = {}
        self._voided: dict[object, KafkaError] = {}

    @contextmanager
    def asking(self, producer_id: int, if_overtaken: ErrorCode) -> Iterator[None]:
        """Surrounds the question. Raises KafkaError if its answer is void."""
        self._questions[question := object()] = producer_id, if_overtaken
        try:
            yield
        finally:
            del self._questions[question]
            error = self._voided.pop(question, None)
        if error:
            raise KafkaError(error.code, error.message)

    def note_marker(self, producer_id: int) -> None:
        for question, (asker, code) in self._questions.items():
            if asker == producer_id:
                self._voided[question] = KafkaError(code, "The transaction has ended.")

    def void_all(self, error: KafkaError) -> None:
        self._voided |= dict.fromkeys(self._questions, error)
