"""The brokers of one test process: their settings, what they log during a test, and their end."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.brokers import BrokerProcess, Cordwood, Settings

# Everything periodic happens soon, and nothing is large.
TEST_SETTINGS = {
    "log.retention.check.interval.ms": 100,
    "log.cleaner.backoff.ms": 50,
    "log.cleaner.dedupe.buffer.size": 4 << 20,
    "offsets.topic.num.partitions": 3,
    "transaction.state.log.num.partitions": 3,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 100,
}
_TRACEBACK_SIGNS = ("Traceback (most recent call last)", '"exception":')


class Fleet:
    def __init__(self) -> None:
        self._log_marks: dict[BrokerProcess, int] = {}

    @contextmanager
    def starter(
        self, kind: type[BrokerProcess], new_home: Callable[[str], Path]
    ) -> Iterator[Callable[..., BrokerProcess]]:
        """A function that starts brokers, all of which end with the block."""
        brokers: list[BrokerProcess] = []

        def start(settings: Settings | None = None, *, started: bool = True) -> BrokerProcess:
            broker = kind(new_home(kind.name), TEST_SETTINGS | dict(settings or {}))
            brokers.append(broker)
            self._log_marks[broker] = 0
            return broker.start() if started else broker

        try:
            yield start
        finally:
            for broker in brokers:
                broker.kill()
                del self._log_marks[broker]

    def recent_logs(self) -> dict[BrokerProcess, str]:
        return {broker: broker.log_text(mark) for broker, mark in self._log_marks.items()}

    def forget_logs(self) -> None:
        for broker in self._log_marks:
            self._log_marks[broker] = broker.log_path.stat().st_size
            broker.tracebacks_expected = False

    def logged_a_traceback(self) -> bool:
        return any(
            sign in broker.log_text(mark)
            for broker, mark in self._log_marks.items()
            if isinstance(broker, Cordwood) and not broker.tracebacks_expected
            for sign in _TRACEBACK_SIGNS
        )
