"""What a connection needs from the code that answers its frames."""

from collections.abc import Callable, Coroutine
from typing import Any, Protocol

from storage.fs.files import FileRange

# A whole frame, its length included. Empty when the request gets no answer.
Reply = bytes | list[bytes | FileRange]


class Slot:
    """The place, among a connection's replies, of one that is not ready.

    Whoever answers with one calls `on_ready` later, with the reply or with why there is none.
    """

    __slots__ = ("on_ready", "reply")

    on_ready: Callable[["Slot", Reply | Exception], None]  # the connection sets both
    reply: Reply | None


Answer = Reply | Slot | Coroutine[Any, Any, Reply]


class Hangup(Exception):
    """Close the connection, once the earlier replies and `farewell` are sent."""

    def __init__(self, reason: str, farewell: bytes = b"") -> None:
        super().__init__(reason)
        self.farewell = farewell


class FrameHandler(Protocol):
    max_frame_bytes: int

    def answer(self, frame: memoryview, now: float) -> Answer:
        """Handle one request. The frame's memory is reused as soon as this returns.

        `now` is on the monotonic clock.
        """

    def may_overlap(self, frame: memoryview) -> bool:
        """Whether this request may start while earlier ones are unanswered."""

    def end(self) -> None:
        """The connection is gone."""
