"""Faults that a test injects: errors, delays and drops for the requests that match a rule."""

import asyncio
import secrets
from collections.abc import Callable, Coroutine
from typing import Annotated, Any, Literal

import structlog
from msgspec import Meta, Struct
from msgspec.structs import replace

from broker.network.frame_handler import Hangup
from broker.replicas.fetch_sessions import CLOSING_EPOCH, OPENING_EPOCH, FetchSessions
from broker.requests.context import Call
from broker.requests.interception import Interception
from broker.testing.refusals import Refused, is_about, refuse
from protocol.api_keys import ApiKey
from protocol.codec import Response
from protocol.errors import ErrorCode
from protocol.messages.fetch import FetchRequest, FetchResponse
from protocol.messages.produce import ProduceRequest

log = structlog.get_logger()

MAX_DELAY_MS = 86_400_000

Handler = Callable[[Any, Call], Coroutine[Any, Any, Response | None]]


class Rule(Struct, frozen=True, forbid_unknown_fields=True):
    """A fault as it was asked for."""

    api: str
    error: str | None = None
    drop: Literal["request", "response"] | None = None
    delay_ms: Annotated[int, Meta(ge=0, le=MAX_DELAY_MS)] | None = None
    times: Annotated[int, Meta(ge=1)] | Literal["always"] = 1
    topic: str | None = None
    client_id: str | None = None


class Fault:
    def __init__(self, rule: Rule, api: ApiKey, error: ErrorCode | None) -> None:
        self.id = secrets.token_hex(8)  # so that no id means another fault after a restart
        self.rule = rule
        self.api = api
        self.error = error
        self.fired = 0
        self._delays: set[asyncio.Future[None]] = set()

    def awaits(self, request: Any, call: Call) -> bool:
        return (
            self.api == request.API_KEY
            and self.fired != self.rule.times
            and self.rule.client_id in (None, call.client_id)
        )

    async def delay(self) -> None:
        loop = asyncio.get_running_loop()
        self._delays.add(over := loop.create_future())
        timer = loop.call_later((self.rule.delay_ms or 0) / 1000, _finish, over)
        try:
            await over
        finally:
            timer.cancel()
            self._delays.discard(over)

    def end_delays(self, hangup: Hangup | None = None) -> None:
        for over in self._delays:
            _finish(over, hangup)


class Faults:
    """A request meets the oldest fault that fits it, and no other."""

    def __init__(self, interception: Interception, fetch_sessions: FetchSessions) -> None:
        self._interception = interception
        self._fetch_sessions = fetch_sessions
        self.by_id: dict[str, Fault] = {}

    def add(self, fault: Fault) -> None:
        self.by_id[fault.id] = fault
        self._interception.intercept = self._intercept
        if fault.api == ApiKey.FETCH:  # or a running consumer would get its next records unharmed
            self._fetch_sessions.answer_waiting()

    def remove(self, fault: Fault) -> None:
        del self.by_id[fault.id]
        fault.end_delays()

    def clear(self) -> None:
        """The requests that are being delayed are never carried out."""
        self._interception.intercept = None
        while self.by_id:
            self.by_id.popitem()[1].end_delays(Hangup("the broker was reset"))

    async def _intercept(self, handle: Handler, request: Any, call: Call) -> Response | None:
        for fault in self.by_id.values():
            if not fault.awaits(request, call):
                continue
            topic = fault.rule.topic
            if isinstance(request, FetchRequest) and (topic or fault.error):
                # A fetch in a session does not name its partitions, so the client must leave it.
                if request.session_epoch > OPENING_EPOCH:
                    return FetchResponse(error_code=ErrorCode.FETCH_SESSION_ID_NOT_FOUND)
                request.session_epoch = CLOSING_EPOCH
            if topic and not is_about(request, call, topic):
                continue
            if not fault.error or refuse(request, call, fault.error, topic):
                return await _strike(fault, handle, request, call)
        return await handle(request, call)


async def _strike(fault: Fault, handle: Handler, request: Any, call: Call) -> Response | None:
    rule = fault.rule
    fault.fired += 1
    effects = {name: getattr(rule, name) for name in ("error", "drop", "delay_ms")}
    given = {name: value for name, value in effects.items() if value is not None}
    log.info("fault fired", api=rule.api, client_id=call.client_id, **given)
    if rule.delay_ms:
        await fault.delay()
    if rule.drop == "request":
        raise Hangup("an injected fault dropped its request")
    refused = refuse(request, call, fault.error, rule.topic) if fault.error else None
    response = await (_complete(refused, handle, call) if refused else handle(request, call))
    if rule.drop == "response":
        raise Hangup("an injected fault dropped its response")
    if refused and isinstance(request, ProduceRequest) and not request.acks:
        raise Hangup(f"its write with acks=0 met an injected {rule.error}")
    return response


async def _complete(refused: Refused, handle: Handler, call: Call) -> Response | None:
    """Serves what the fault has spared, and adds the refusals to that."""
    rest, field = refused.rest, refused.field
    if rest is None:
        return refused.response
    if isinstance(rest, FetchRequest):
        rest.max_wait_ms = 0  # an error does not wait
    if (served := await handle(rest, call)) is None:
        return None
    # In its first version, Metadata takes no topics to mean all of them.
    answers = getattr(served, field) if getattr(rest, "topics", True) else []
    return replace(served, **{field: [*answers, *getattr(refused.response, field)]})


def _finish(over: asyncio.Future[None], hangup: Hangup | None = None) -> None:
    if over.done():
        return
    if hangup:
        over.set_exception(hangup)
    else:
        over.set_result(None)
