"""Fetch: records for consumers and followers, who may wait for them."""

from broker.requests.context import Call, Handled
from broker.requests.delayed_fetch import DelayedFetch
from protocol.errors import KafkaError
from protocol.messages.fetch import FetchRequest, FetchResponse

FIRST_VERSION_WITH_IDS = 13


def handle(request: FetchRequest, call: Call) -> Handled:
    try:
        session = call.parts.fetch_sessions.session_for(
            request,
            call.session.principal,
            call.version >= FIRST_VERSION_WITH_IDS,
            call.parts.config.settings.max_incremental_fetch_session_cache_slots,
        )
    except KafkaError as error:
        return FetchResponse(error_code=error.code)
    fetch = DelayedFetch(request, call, session)
    response = fetch.attempt()
    return fetch if response is None else response
