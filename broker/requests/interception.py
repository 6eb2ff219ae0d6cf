"""The place where injected faults come between a request and its handler."""

from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any

from protocol.codec import Response

# Is given a request's handler, the request and its call, and stands in for the handler.
Interceptor = Callable[[Any, Any, Any], Coroutine[Any, Any, Response | None]]


@dataclass(slots=True)
class Interception:
    """All connections share one."""

    intercept: Interceptor | None = None
