"""Turns one connection's frames into calls of handlers, and their responses into frames."""

from collections.abc import Coroutine
from functools import partial
from time import monotonic
from types import CoroutineType
from typing import Any

from broker.api import api_versions
from broker.network.conversation import NONE_ANSWERED, Answer, Answered, Hangup, Reply
from broker.network.parking import Parked
from broker.node import Node
from broker.requests.context import Call, Session
from broker.requests.habit import Habit, read_habit
from broker.requests.registry import Route, Unserved, route_for
from broker.requests.waiting import Begun, ParkedReply, reply_later
from protocol.api_keys import ApiKey
from protocol.codec import Repeats, Request, Response, id_if_repeated
from protocol.errors import MalformedMessage
from protocol.header import REQUEST_START, write_response_header

MAX_HABIT_BYTES = 512


class Dispatcher:
    def __init__(self, node: Node, session: Session) -> None:
        self.max_frame_bytes = node.config.settings.socket_request_max_bytes
        self._node = node
        self._session = session
        self._habit: Habit | None = None
        self._last_waiting: tuple[Route, Call] | None = None

    def answer(self, frame: memoryview, now: float) -> Answer:
        size, habit = len(frame), self._habit
        try:
            if habit is None or (correlation_id := id_if_repeated(frame, habit.header)) is None:
                habit, correlation_id = read_habit(frame, self._node), bytes(frame[4:8])
                self._habit = habit if len(habit.header) <= MAX_HABIT_BYTES else None
            route = habit.route
            decode, handle = route.decode, route.handle
            request = decode(frame, len(habit.header))
        except (Unserved, MalformedMessage) as error:
            return _refusal(frame, error)

        node = self._node
        call = Call(node, self._session, habit.version, habit.client_id, now)
        handled: Any
        if node.intercept is None:
            handled = handle(request, call)
        else:
            handled = node.intercept(partial(_await_handler, route), request, call)
        if type(handled) is CoroutineType:
            return self._begin(habit, correlation_id, handled, call, size)
        if isinstance(handled, Parked):
            self._last_waiting = route, call
            return ParkedReply(handled, habit, correlation_id, call, size)
        return habit.reply(correlation_id, handled, call, size)

    def answer_run(self, frames: memoryview, now: float) -> Answered:
        habit, node = self._habit, self._node
        if habit is None or habit.route.handle_run is None or node.intercept is not None:
            return NONE_ANSWERED
        route, call = habit.route, Call(node, self._session, habit.version, habit.client_id, now)
        run = Repeats(frames, habit.header, self.max_frame_bytes, route.decode)
        handled: list[Any] = habit.route.handle_run(run, call)
        if not handled:
            return NONE_ANSWERED
        taken, count = run.size_of_first(len(handled)), len(handled)
        if CoroutineType not in map(type, handled):
            reply = run.replies(handled, habit.response_tags, route.frame)
            habit.traffic.record(monotonic() - now, taken - 4 * count, len(reply), count)
            return taken, reply
        answers: list[Reply | Coroutine[Any, Any, Reply]] = []
        for index, each in enumerate(handled):
            correlation_id = run.correlation_id(index)
            size = run.size_of_first(index + 1) - run.size_of_first(index) - 4
            if type(each) is CoroutineType:
                answers.append(self._begin(habit, correlation_id, each, call, size))
            else:
                answers.append(habit.reply(correlation_id, each, call, size))
        return taken, answers

    def _begin(
        self,
        habit: Habit,
        correlation_id: bytes,
        handling: Coroutine[Any, Any, Response | None],
        call: Call,
        size: int,
    ) -> Reply | Coroutine[Any, Any, Reply]:
        try:
            begun = Begun(handling, handling.send(None))
        except StopIteration as done:
            return habit.reply(correlation_id, done.value, call, size)
        self._last_waiting = habit.route, call
        return reply_later(habit, correlation_id, begun, call, size)

    def may_overlap(self, frame: memoryview) -> bool:
        if self._last_waiting is None:
            return True
        route, call = self._last_waiting
        return call.overlaps and int.from_bytes(frame[:2]) == route.api

    def end(self) -> None:
        self._session.closed = True
        while self._session.on_close:
            self._session.on_close.pop()()


def _refusal(frame: memoryview, error: Unserved | MalformedMessage) -> Reply:
    key, _, correlation_id = REQUEST_START.unpack_from(frame)
    if isinstance(error, MalformedMessage):
        raise Hangup(f"it sent a malformed {ApiKey(key).name} request: {error}")
    if key != ApiKey.API_VERSIONS:
        raise Hangup(str(error))
    header = write_response_header(correlation_id, flexible=False)
    return route_for(key, 0).frame(header, api_versions.unsupported_version())


async def _await_handler(route: Route, request: Request, call: Call) -> Response | None:
    handled = route.handle(request, call)
    if isinstance(handled, Parked):
        handled = handled.result()
    return await handled if isinstance(handled, Coroutine) else handled
