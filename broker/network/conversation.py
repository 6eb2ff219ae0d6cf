"""What a connection needs from whoever understands its frames."""

from collections.abc import Coroutine
from typing import Any, Protocol

from broker.network.parking import Parked
from storage.fs.files import FileRange

# A whole frame, its length included. Empty when the request gets no answer.
Reply = bytes | list[bytes | FileRange]
Answer = Reply | Parked[Reply] | Coroutine[Any, Any, Reply]
# The replies to a run joined together, or else an answer for each request.
RunAnswers = bytes | list[Reply | Coroutine[Any, Any, Reply]]
Answered = tuple[int, RunAnswers]  # with the number of bytes that were handled
NONE_ANSWERED: Answered = 0, b""


class Hangup(Exception):
    """Close the connection, once the earlier replies and `farewell` are sent."""

    def __init__(self, reason: str, farewell: bytes = b"") -> None:
        super().__init__(reason)
        self.farewell = farewell


class Conversation(Protocol):
    max_frame_bytes: int

    def answer(self, frame: memoryview, now: float) -> Answer:
        """Handle one request. The frame's memory is reused as soon as this returns.

        `now` is on the monotonic clock.
        """

    def answer_run(self, frames: memoryview, now: float) -> Answered:
        """Handle as many of the first requests together as can be, which may be none.

        Each frame begins with its size, which is unchecked, and the last may be unfinished.
        """

    def may_overlap(self, frame: memoryview) -> bool:
        """Whether this request may start while earlier ones are unanswered."""

    def end(self) -> None:
        """The connection is gone."""
