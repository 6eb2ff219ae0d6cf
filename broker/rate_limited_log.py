"""A log for events that clients can cause as often as they like."""

from time import monotonic

import structlog

log = structlog.get_logger()

WINDOW_SECONDS = 10.0
LINES_PER_WINDOW = 10


class RateLimitedLog:
    """The first line after a quiet spell says how many were left out."""

    def __init__(self) -> None:
        self._window_ends = 0.0
        self._lines = 0
        self._left_out = 0

    def warning(self, event: str, **facts: object) -> None:
        if (now := monotonic()) >= self._window_ends:
            self._window_ends, self._lines = now + WINDOW_SECONDS, 0
        self._lines += 1
        if self._lines > LINES_PER_WINDOW:
            self._left_out += 1
            return
        if self._left_out:
            facts["lines_left_out"], self._left_out = self._left_out, 0
        log.warning(event, **facts)
