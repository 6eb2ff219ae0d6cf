"""One client's socket: cuts what arrives into frames, and answers them in order."""

import asyncio
from collections.abc import Callable, Coroutine
from time import monotonic
from typing import Any, cast

from broker.network.budget import Holder
from broker.network.frame_handler import Answer, FrameHandler, Hangup, Reply, Slot
from broker.network.inbox import Inbox
from broker.network.outbox import Outbox
from broker.network.pool import ConnectionPool
from broker.runtime.turns import TURN_SECONDS
from protocol.codec import frame_size

# No further request of a connection starts while this many await their replies.
MAX_UNANSWERED = 1024
# A frame this small never waits for memory, so that heartbeats get through under pressure.
SMALL_FRAME_BYTES = 16 << 10


class Connection(asyncio.BufferedProtocol):
    def __init__(
        self, pool: ConnectionPool, handler_for: Callable[[asyncio.Transport], FrameHandler]
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self._pool = pool
        self._handler_for = handler_for
        self._inbox = Inbox(pool.shared_buffer)
        self._unanswered = 0
        self._reading = True
        self._accepting = False  # whether further requests will be handled
        self._on_budget = False
        self._will_proceed = False
        self._muted: asyncio.TimerHandle | None = None
        self._charges: dict[Slot, Holder] = {}  # for large requests that wait
        self.peer_host = ""
        self.last_active = monotonic()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._outbox = Outbox(self._transport, self._pool.workers, self.proceed)
        self._handler = self._handler_for(self._transport)
        self.peer_host = (transport.get_extra_info("peername") or ("",))[0]
        self._accepting = True
        self._pool.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._accepting = False
        self._inbox.clear()
        self._outbox.discard()
        self._handler.end()
        self.unmute()
        self._pool.release(self)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._inbox.room(SMALL_FRAME_BYTES if self._pool.budget.exhausted else None)

    def buffer_updated(self, nbytes: int) -> None:
        self._inbox.received(nbytes)
        self.proceed()

    def pause_writing(self) -> None:
        self._outbox.socket_full = True

    def resume_writing(self) -> None:
        self._outbox.socket_full = False
        self._proceed_soon()

    def mute(self, seconds: float) -> None:
        """For that long, read nothing and start no request. Replies still leave."""
        if self._muted is None:
            self._unanswered += MAX_UNANSWERED  # which stops requests with no test of its own
        else:
            self._muted.cancel()
        self._muted = self._loop.call_later(seconds, self.unmute)

    def unmute(self) -> None:
        if self._muted is not None:
            self._muted.cancel()
            self._muted = None
            self._unanswered -= MAX_UNANSWERED
            self._proceed_soon()

    def evict(self, reason: str) -> None:
        self._pool.report(self, reason)
        self.abort()

    def abort(self) -> None:
        self._accepting = False
        self._transport.abort()

    def finish(self) -> None:
        """Take no more requests, and close once those in progress are answered."""
        self._accepting = False
        self._handler.end()
        self.proceed()

    def proceed(self) -> None:
        """Do whatever can be done now. Every event that leaves work undone ends up here."""
        self._will_proceed = False
        if self._transport.is_closing():
            return
        self.last_active = monotonic()
        inbox, outbox = self._inbox, self._outbox
        start = inbox.start
        progressed = outbox.flush() if outbox.queue else False
        try:
            wanted = self._handle_frames()
        except Exception as error:
            outbox.add(self._hang_up(error))
            wanted = None
        progressed |= inbox.start != start
        self._set_reading(self._keep_unhandled(wanted))
        if outbox.queue:
            outbox.flush()
        held = inbox.held + outbox.held()
        if held or self._on_budget:
            self._on_budget = bool(held)
            self._pool.budget.record(self, held, progressed=progressed)
        if not (self._accepting or outbox.queue):
            self._transport.close()

    def _proceed_soon(self) -> None:
        """Replies that become ready in this turn then leave in one write."""
        if not self._will_proceed:
            self._will_proceed = True
            self._loop.call_soon(self.proceed)

    def _handle_frames(self) -> int | None:
        """Returns the size that the next frame needs, or None if it has to wait its turn."""
        inbox, outbox, handler = self._inbox, self._outbox, self._handler
        buffer, end = inbox.buffer, inbox.end
        turn_ends = self.last_active + TURN_SECONDS
        while self._accepting:
            start = inbox.start + 4
            if start > end:
                return 4
            size = frame_size(buffer, start - 4)
            if not 0 <= size <= handler.max_frame_bytes:
                limit = handler.max_frame_bytes
                raise Hangup(f"it announced a frame of {size} bytes, and the limit is {limit}")
            if start + size > end:
                return 4 + size
            frame = buffer[start : start + size]
            if self._unanswered and not self._may_overlap(frame):
                return None
            if outbox.is_congested() and not outbox.relieve():
                return None
            now = monotonic()
            if now > turn_ends:
                self._proceed_soon()
                return None
            inbox.start = start + size
            self._owe(handler.answer(frame, now), frame)
        return None

    def _owe(self, answer: Answer, frame: memoryview) -> None:
        if isinstance(answer, Slot):
            slot = answer
        elif isinstance(answer, bytes | list):
            self._outbox.add(answer)
            return
        else:
            self._pool.workers.spawn(_fill(slot := Slot(), answer))
            self._proceed_soon()  # by then it has begun, and may let the next request overlap
        slot.reply, slot.on_ready = None, self._take_reply
        self._outbox.queue.append(slot)
        self._unanswered += 1
        # One that others may overlap has done its work, and holds little while it waits.
        if len(frame) > SMALL_FRAME_BYTES and not self._handler.may_overlap(frame):
            self._charges[slot] = self._pool.budget.charge(len(frame), self)

    def _take_reply(self, slot: Slot, reply: Reply | Exception) -> None:
        """It may come in another connection's turn, so the next requests are left for later."""
        if isinstance(reply, Exception):
            reply = self._hang_up(reply)
            self._outbox.drop_after(slot)
        slot.reply = reply
        self._unanswered -= 1
        if self._charges and (charge := self._charges.pop(slot, None)):
            self._pool.budget.forget(charge)
        if not self._will_proceed:
            self._proceed_soon()

    def _may_overlap(self, frame: memoryview) -> bool:
        return self._unanswered < MAX_UNANSWERED and self._handler.may_overlap(frame)

    def _keep_unhandled(self, wanted: int | None) -> bool:
        """Frees the shared buffer for others. Returns whether more bytes are welcome."""
        inbox = self._inbox
        if inbox.start == inbox.end or not self._accepting:
            inbox.clear()
            return self._accepting and self._muted is None
        if (
            wanted is not None
            and self._muted is None
            and (
                wanted <= SMALL_FRAME_BYTES
                or inbox.has_room_for(wanted)
                or self._pool.budget.grants(self, wanted)
            )
        ):
            inbox.keep(wanted)
            return True
        inbox.keep()
        return False

    def _set_reading(self, reading: bool) -> None:
        if reading != self._reading and not self._transport.is_closing():
            self._reading = reading
            if reading:
                self._transport.resume_reading()
            else:
                self._transport.pause_reading()

    def _hang_up(self, error: Exception) -> Reply:
        self._accepting = False
        if isinstance(error, Hangup):
            self._pool.report(self, str(error))
            return error.farewell
        self._pool.report_failure(self, error)
        return b""


async def _fill(slot: Slot, answer: Coroutine[Any, Any, Reply]) -> None:
    reply: Reply | Exception
    try:
        reply = await answer
    except Exception as error:
        reply = error
    slot.on_ready(slot, reply)
