"""The questions to a transaction coordinator that are under way for one partition."""

from collections.abc import Iterator
from contextlib import contextmanager

from protocol.errors import ErrorCode, KafkaError


class Verifications:
    """An answer that a marker has overtaken is void: a write would open a transaction that nobody
    ends. So is one that comes after a change of leader.
    """

    __slots__ = ("_producer_ids", "_voided")

    def __init__(self) -> None:
        self._producer_ids: dict[object, int] = {}
        self._voided: dict[object, KafkaError] = {}

    @contextmanager
    def asking(self, producer_id: int) -> Iterator[None]:
        """Surrounds the question. Raises KafkaError if its answer is void."""
        self._producer_ids[question := object()] = producer_id
        try:
            yield
        finally:
            del self._producer_ids[question]
            error = self._voided.pop(question, None)
        if error:
            raise KafkaError(error.code, error.message)

    def note_marker(self, producer_id: int) -> None:
        for question, asker in self._producer_ids.items():
            if asker == producer_id:
                error = KafkaError(ErrorCode.INVALID_TXN_STATE, "The transaction has ended.")
                self._voided[question] = error

    def void_all(self, error: KafkaError) -> None:
        self._voided |= dict.fromkeys(self._producer_ids, error)
