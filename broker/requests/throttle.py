"""Counts a request against its client's quotas.

As in Kafka, a client that is over one gets its reply at once, with the time that it should wait.
Its connection is muted for that time, in case it does not.
"""

import math
from collections.abc import Callable, Coroutine, Generator
from functools import partial
from time import monotonic
from typing import Any, Self

from broker.config.kinds import INT_MAX
from broker.quotas.clients import ClientQuotas
from broker.quotas.entities import CONSUMED, MUTATIONS, PRODUCED, REQUEST_TIME
from broker.quotas.token_bucket import Bucket
from broker.requests.context import Call, Handled, Handler
from broker.requests.delayed import Delayed, Outcome
from broker.requests.registry import Route
from broker.security.access import ANONYMOUS, Operation, Resource
from protocol.api_keys import ApiKey
from protocol.codec import Response
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.fetch import FetchResponse
from protocol.messages.share_fetch import ShareFetchResponse

_FETCHES = (ApiKey.FETCH, ApiKey.SHARE_FETCH)
# From these versions on, a change is refused while the client is over its quota.
_KNOWS_REFUSAL = {ApiKey.CREATE_TOPICS: 6, ApiKey.CREATE_PARTITIONS: 3, ApiKey.DELETE_TOPICS: 5}


def throttled(quotas: ClientQuotas, route: Route, call: Call, size: int) -> Handler:
    """What stands in for the route's handler. `size` is that of the request."""
    if _is_exempt(route.api, call):
        return route.handle
    call.throttle = throttle = Throttle(quotas, route, call, size)
    return throttle.handle


def _is_exempt(api: ApiKey, call: Call) -> bool:
    """Brokers are, and so is a client whose user is not known yet."""
    session, image = call.session, call.parts.metadata.image
    if api is ApiKey.API_VERSIONS and session.principal == ANONYMOUS:
        return session.endpoint.protocol.startswith("SASL")
    return (
        image.clustered
        and any(call.client_id == f"broker-{node_id}" for node_id in image.members)
        and call.would_allow(Operation.CLUSTER_ACTION, Resource.CLUSTER)
    )


class Throttle:
    def __init__(self, quotas: ClientQuotas, route: Route, call: Call, size: int) -> None:
        self._quotas = quotas
        self._route = route
        self._version, self._client_id = call.version, call.client_id
        self._session, self._parts = call.session, call.parts
        self._user = call.session.principal.partition(":")[2]
        self._size = size
        self._busy_seconds = monotonic() - call.began  # which decoding took
        self._used = [REQUEST_TIME]  # the keys of the quotas that this request answers to

    def handle(self, request: Any, call: Call) -> Handled:
        if self._route.api is ApiKey.PRODUCE:
            self._take(PRODUCED, self._size)
            if request.acks == 0:  # as in Kafka, since it could not be told
                self._used.remove(REQUEST_TIME)
        elif self._route.api in _FETCHES and (bucket := self._bucket(CONSUMED)):
            request.max_bytes = math.ceil(min(request.max_bytes, bucket.burst))
            if bucket.delay():
                request.max_wait_ms = 0
        handled = self._timed(self._route.handle, request, call)
        if handled is None or isinstance(handled, Response):
            return self._finish(handled)
        if self._route.api is ApiKey.PRODUCE:  # the next could start before this one's reply
            self._mute(self._longest_delay()[0])
        if not isinstance(handled, Delayed):
            return self._finish_later(handled)
        handled.callback = partial(self._pass_on, outer := Delayed())
        return outer

    def holds_back(self, _partition: object) -> bool:
        """So that a consumer gains nothing by connecting again."""
        return bool((bucket := self._bucket(CONSUMED)) and bucket.delay())

    def check_mutation(self) -> None:
        """Raises KafkaError if the client may not create or delete partitions now."""
        knows_refusal = self._version >= _KNOWS_REFUSAL.get(self._route.api, INT_MAX)
        if knows_refusal and (bucket := self._take(MUTATIONS, 0)) and bucket.delay():
            message = f"The quota {MUTATIONS} is used up."
            raise KafkaError(ErrorCode.THROTTLING_QUOTA_EXCEEDED, message)

    def count_mutation(self, partitions: int) -> None:
        self._take(MUTATIONS, partitions)

    async def _finish_later(
        self, handling: Coroutine[Any, Any, Response | None]
    ) -> Response | None:
        return self._finish(await _Timed(handling, self._timed))

    def _pass_on(self, outer: Delayed, outcome: Outcome) -> None:
        outer.complete(outcome if isinstance(outcome, Exception) else self._finish(outcome))

    def _finish(self, response: Response | None) -> Response | None:
        if isinstance(response, FetchResponse | ShareFetchResponse):
            answers = (each for topic in response.responses for each in topic.partitions)
            self._take(CONSUMED, sum(len(each.records or b"") for each in answers))
        if bucket := self._bucket(REQUEST_TIME):
            bucket.take_up_to_a_burst_of_debt(100 * self._busy_seconds)
        seconds, key = self._longest_delay()
        if seconds:
            self._mute(seconds)
            self._parts.quotas.throttling.add(key, seconds)
            if response is not None and hasattr(response, "throttle_time_ms"):
                response.throttle_time_ms = math.ceil(seconds * 1000)
        return response

    def _longest_delay(self) -> tuple[float, str]:
        longest = 0.0, ""
        for key in self._used:
            if (bucket := self._bucket(key)) and (seconds := bucket.delay()):
                window = self._parts.config.settings.quota_window_size_seconds
                limit = window if key == REQUEST_TIME else INT_MAX // 1000
                longest = max(longest, (min(seconds, limit), key))
        return longest

    def _mute(self, seconds: float) -> None:
        if seconds and not self._session.closed:
            self._session.mute(seconds)

    def _bucket(self, key: str) -> Bucket | None:
        return self._quotas.bucket(key, self._user, self._client_id)

    def _take(self, key: str, amount: float) -> Bucket | None:
        if key not in self._used:
            self._used.append(key)
        if bucket := self._bucket(key):
            bucket.take(amount)
        return bucket

    def _timed(self, work: Callable[..., Any], *arguments: Any) -> Any:
        began = monotonic()
        try:
            return work(*arguments)
        finally:
            self._busy_seconds += monotonic() - began


class _Timed(Generator[Any, Any, Any]):
    """Awaits a coroutine through `timed`, which sees the time that it runs, but not its waits."""

    def __init__(self, inner: Coroutine[Any, Any, Any], timed: Callable[..., Any]) -> None:
        self._inner, self._timed = inner, timed

    def __await__(self) -> Self:
        return self

    def send(self, value: Any) -> Any:
        return self._timed(self._inner.send, value)

    def throw(self, *error: Any) -> Any:
        return self._timed(self._inner.throw, *error)
