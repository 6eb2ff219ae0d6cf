"""One client's socket: cuts what arrives into frames, and answers them in order."""

import asyncio
from collections.abc import Callable, Coroutine
from time import monotonic
from typing import Any, cast

from broker.network.conversation import Answer, Conversation, Hangup, Reply, RunAnswers
from broker.network.inbox import Inbox
from broker.network.outbox import Outbox, Slot
from broker.network.parking import Parked
from broker.network.pool import ConnectionPool
from protocol.codec import frame_size

# A connection's share of one turn of the loop.
TURN_SECONDS = 0.002
# No further request of a connection starts while this many await their replies.
MAX_UNANSWERED = 1024
# A frame this small never waits for memory, so that heartbeats get through under pressure.
SMALL_FRAME_BYTES = 16 << 10

_READY = (bytes, list)


class Connection(asyncio.BufferedProtocol):
    def __init__(
        self, pool: ConnectionPool, converse: Callable[[asyncio.Transport], Conversation]
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self._pool = pool
        self._converse = converse
        self._inbox = Inbox(pool.shared_buffer)
        self._unanswered = 0
        self._reading = True
        self._accepting = False  # whether further requests will be handled
        self._on_budget = False
        self._at_rest = False  # it accepts requests, holds no bytes and owes no reply
        self.peer_host = ""
        self.last_active = monotonic()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._outbox = Outbox(self._transport, self._pool.workers, self.proceed)
        self._conversation = self._converse(self._transport)
        self.peer_host = (transport.get_extra_info("peername") or ("",))[0]
        self._accepting = True
        self._pool.admit(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._accepting = False
        self._inbox.clear()
        self._outbox.discard()
        self._conversation.end()
        self._pool.release(self)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._inbox.room(SMALL_FRAME_BYTES if self._pool.budget.exhausted else None)

    def buffer_updated(self, nbytes: int) -> None:
        if self._at_rest:
            self._answer_directly(nbytes)
        else:
            self._inbox.received(nbytes)
        if not self._at_rest:
            self.proceed()

    def pause_writing(self) -> None:
        self._outbox.socket_full, self._at_rest = True, False

    def resume_writing(self) -> None:
        self._outbox.socket_full = False
        self._loop.call_soon(self.proceed)

    def evict(self, reason: str) -> None:
        self._pool.report(self, reason)
        self.abort()

    def abort(self) -> None:
        self._accepting = self._at_rest = False
        self._transport.abort()

    def finish(self) -> None:
        """Take no more requests, and close once those in progress are answered."""
        self._accepting = False
        self._conversation.end()
        self.proceed()

    def proceed(self) -> None:
        """Do whatever can be done now. Every event that leaves work undone ends up here."""
        if self._transport.is_closing():
            return
        self.last_active = monotonic()
        inbox, outbox, wakeups = self._inbox, self._outbox, self._pool.wakeups
        start = inbox.start
        progressed = outbox.flush() if outbox.queue else False
        wakeups.held = True
        try:
            wanted = self._handle_frames()
        except Exception as error:
            outbox.add(self._hang_up(error))
            wanted = None
        finally:
            wakeups.release()
        progressed |= inbox.start != start
        self._set_reading(self._keep_unhandled(wanted))
        if outbox.queue:
            outbox.flush()
        held = inbox.held + outbox.held()
        if held or self._on_budget:
            self._on_budget = bool(held)
            self._pool.budget.record(self, held, progressed=progressed)
        self._at_rest = self._accepting and not (held or outbox.queue or outbox.socket_full)
        if not (self._accepting or outbox.queue):
            self._transport.close()

    def _answer_directly(self, nbytes: int) -> None:
        """Most reads bring one request or one run, whose reply can leave without being queued.

        Any other read ends the rest, and `proceed` goes on from there.
        """
        conversation, buffer, wakeups = self._conversation, self._inbox.buffer, self._pool.wakeups
        self.last_active = now = monotonic()
        wakeups.held = True
        try:
            if 0 <= nbytes - 4 == frame_size(buffer, 0) <= conversation.max_frame_bytes:
                answer = conversation.answer(frame := buffer[4:nbytes], now)
                if isinstance(answer, bytes) and self._at_rest:
                    self._transport.write(answer)
                    return
                self._owe(answer, frame)
            else:
                taken, answers = conversation.answer_run(buffer[:nbytes], now)
                if taken == nbytes and isinstance(answers, bytes):
                    self._transport.write(answers)
                    return
                self._inbox.received(nbytes)
                if taken:
                    self._owe_for_run(taken, answers)
        except Exception as error:
            self._outbox.add(self._hang_up(error))
        finally:
            wakeups.release()
        self._at_rest = False

    def _handle_frames(self) -> int | None:
        """Returns the size that the next frame needs, or None if it has to wait its turn."""
        inbox, outbox, conversation = self._inbox, self._outbox, self._conversation
        buffer, end = inbox.buffer, inbox.end
        turn_ends, in_runs = self.last_active + TURN_SECONDS, True
        while self._accepting:
            start = inbox.start + 4
            if start > end:
                return 4
            size = frame_size(buffer, start - 4)
            if not 0 <= size <= conversation.max_frame_bytes:
                limit = conversation.max_frame_bytes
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
                self._loop.call_soon(self.proceed)
                return None
            if in_runs and start + size < end:
                taken, answers = conversation.answer_run(buffer[start - 4 : end], now)
                if taken:
                    self._owe_for_run(taken, answers)
                    continue
                in_runs = False  # the next requests are likely to be of the same kind
            inbox.start = start + size
            self._owe(conversation.answer(frame, now), frame)
        return None

    def _owe(self, answer: Answer, frame: memoryview) -> None:
        if isinstance(answer, _READY):
            self._outbox.add(answer)
        elif isinstance(answer, Parked):
            self._park(answer, len(frame))
        else:
            task = self._await_reply(answer)
            # One that others may overlap has been written, and only awaits its replicas.
            if len(frame) > SMALL_FRAME_BYTES and not self._conversation.may_overlap(frame):
                self._pool.budget.charge_until_done(task, len(frame), self)

    def _owe_for_run(self, taken: int, answers: RunAnswers) -> None:
        self._inbox.start += taken
        for answer in [answers] if isinstance(answers, bytes) else answers:
            if isinstance(answer, _READY):
                self._outbox.add(answer)
            else:
                self._await_reply(answer)

    def _may_overlap(self, frame: memoryview) -> bool:
        return self._unanswered < MAX_UNANSWERED and self._conversation.may_overlap(frame)

    def _keep_unhandled(self, wanted: int | None) -> bool:
        """Frees the shared buffer for others. Returns whether more bytes are welcome."""
        inbox = self._inbox
        if inbox.start == inbox.end or not self._accepting:
            inbox.clear()
            return self._accepting
        if wanted is not None and (
            wanted <= SMALL_FRAME_BYTES
            or inbox.has_room_for(wanted)
            or self._pool.budget.grants(self, wanted)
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

    def _park(self, parked: Parked[Reply], size: int) -> None:
        self._unanswered += 1
        charge = self._pool.budget.charge(size, self) if size > SMALL_FRAME_BYTES else None
        slot, wakeups = self._outbox.reserve(), self._pool.wakeups

        def poll() -> None:
            """It may run in another connection's turn, so it leaves the next requests for later."""
            try:
                if (reply := parked.poll()) is None:
                    return
                self._outbox.send(slot, reply)
            except Exception as error:
                slot.reply = self._hang_up(error)
                self._outbox.drop_after(slot)
            parked.end()
            if charge is not None:
                self._pool.budget.forget(charge)
            self._unanswered -= 1
            self._loop.call_soon(self.proceed)

        parked.begin(lambda: wakeups.add(poll))

    def _await_reply(self, reply: Coroutine[Any, Any, Reply]) -> asyncio.Task[None]:
        self._unanswered += 1
        return self._pool.workers.spawn(self._answer_later(reply, self._outbox.reserve()))

    async def _answer_later(self, answer: Coroutine[Any, Any, Reply], slot: Slot) -> None:
        try:
            slot.reply = await answer
        except Exception as error:
            slot.reply = self._hang_up(error)
            self._outbox.drop_after(slot)
        self._unanswered -= 1
        if self._unanswered:
            # Others are likely to finish in this turn too, and can then leave in the same write.
            self._loop.call_soon(self.proceed)
        else:
            self.proceed()

    def _hang_up(self, error: Exception) -> Reply:
        self._accepting = False
        if isinstance(error, Hangup):
            self._pool.report(self, str(error))
            return error.farewell
        self._pool.report_failure(self, error)
        return b""
