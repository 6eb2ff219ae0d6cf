"""What a connection needs from whoever understands its frames."""

from collections.abc import Coroutine, Iterable, Sequence
from typing import Any, Protocol

from broker.network.parking import Parked
from storage.files import FileRange

# A whole frame, its length included. Empty when the request gets no answer.
Reply = bytes | list[bytes | FileRange]
Answer = Reply | Parked[Reply] | Coroutine[Any, Any, Reply]
# The size of each frame that was handled, and the answers, of which some may be joined.
Answered = tuple[Sequence[int], Sequence[Reply | Coroutine[Any, Any, Reply]]]
NONE_ANSWERED: Answered = (), ()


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

    def answer_run(self, frames: Iterable[memoryview], now: float) -> Answered:
        """Handle as many of the first requests together as can be, which may be none."""

    def may_overlap(self, frame: memoryview) -> bool:
        """Whether this request may start while earlier ones are unanswered."""

    def end(self) -> None:
        """The connection is gone."""
