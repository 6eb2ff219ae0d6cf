"""A log for events that clients can cause as often as they like."""

from collections import defaultdict
from time import monotonic

import structlog

log = structlog.get_logger()

WINDOW_SECONDS = 10.0
LINES_PER_WINDOW = 10


class _Window:
    def __init__(self) -> None:
        self.ends = 0.0
        self.lines = 0
        self.left_out = 0


class RateLimitedLog:
    """Each event has its own allowance. Its next line says how many were left out."""

    def __init__(self) -> None:
        self._windows = defaultdict[str, _Window](_Window)

    def warning(self, event: str, **facts: object) -> None:
        if self._allows(event, facts):
            log.warning(event, **facts)

    def error(self, event: str, **facts: object) -> None:
        if self._allows(event, facts):
            log.error(event, **facts)

    def _allows(self, event: str, facts: dict[str, object]) -> bool:
        window = self._windows[event]
        if (now := monotonic()) >= window.ends:
            window.ends, window.lines = now + WINDOW_SECONDS, 0
        window.lines += 1
        if window.lines > LINES_PER_WINDOW:
            window.left_out += 1
            return False
        if window.left_out:
            facts["lines_left_out"], window.left_out = window.left_out, 0
        return True
