"""The reply to a reader outside any session, made ready while it waits.

Such a reader is told of all its partitions each time. Without a draft, one batch would have them
all read again before it could leave.
"""

from broker.replicas.fetch_sessions import Interest
from broker.replicas.reading import Reading, aborted_in
from protocol.messages.fetch import FetchResponse


class Draft:
    __slots__ = ("_answers", "_committed_only", "_min_bytes", "_response")

    def __init__(self, reading: Reading, response: FetchResponse, min_bytes: int) -> None:
        """`response` holds the answers of `reading`, which has found no records."""
        self._committed_only = reading.committed_only
        self._answers = dict(reading.answers)
        self._response = response
        self._min_bytes = min_bytes

    def complete(self, news: Interest) -> FetchResponse | None:
        """Puts in the batch that woke the reader. None unless that is all that has happened."""
        fresh, partition, answer = news.fresh, news.partition, self._answers[news]
        if fresh is None or partition is None or not partition.leading:
            return None
        log, end = partition.log, fresh.next_offset
        if not (
            log.start_offset == answer.log_start_offset
            and fresh.first_offset == news.asked.fetch_offset
            and end == log.last_stable_offset == log.end_offset
            and len(fresh.batch) >= self._min_bytes
        ):
            return None
        answer.records = fresh.batch
        answer.high_watermark = answer.last_stable_offset = end
        if self._committed_only:
            answer.aborted_transactions = aborted_in(log, fresh)
        return self._response
