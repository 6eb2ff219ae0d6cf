"""DescribeClientQuotas: the quotas whose entities match a filter."""

from collections.abc import Sequence

from broker.metadata.quotas import QUOTAS, Quota
from broker.quotas.entities import ENTITY_TYPES, IP, invalid
from broker.requests.context import Call
from broker.security.access import Operation, Resource
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.describe_client_quotas import (
    ComponentData,
    DescribeClientQuotasRequest,
    DescribeClientQuotasResponse,
    EntityData,
    EntryData,
    ValueData,
)

EXACT, DEFAULT, ANY = range(3)  # how a component matches names


def handle(request: DescribeClientQuotasRequest, call: Call) -> DescribeClientQuotasResponse:
    try:
        call.require(Operation.DESCRIBE_CONFIGS, Resource.CLUSTER)
        _check(request.components)
    except KafkaError as error:
        return DescribeClientQuotasResponse(0, error.code, error.message, None)
    entries = [
        EntryData(
            [EntityData(*each) for each in quota.entity.items()],
            [ValueData(*each) for each in quota.rates.items()],
        )
        for quota in call.parts.metadata.image.rows(QUOTAS).values()
        if _matches(quota, request)
    ]
    return DescribeClientQuotasResponse(entries=entries)


def _check(components: Sequence[ComponentData]) -> None:
    seen = set()
    for each in components:
        kind = each.entity_type
        if not kind or kind in seen:
            raise invalid("Each entity type must be named, and only once.")
        if kind not in ENTITY_TYPES:
            raise KafkaError(ErrorCode.UNSUPPORTED_VERSION, f"No entity has type {kind[:200]!r}.")
        if each.match_type not in (EXACT, DEFAULT, ANY):
            raise invalid(f"There is no match type {each.match_type}.")
        if (each.match is None) == (each.match_type == EXACT):
            raise invalid("An exact match needs a name, and no other may have one.")
        seen.add(kind)
    if IP in seen and len(seen) > 1:
        raise invalid("An ip cannot be combined with a user or a client-id.")


def _matches(quota: Quota, request: DescribeClientQuotasRequest) -> bool:
    entity = quota.entity
    return (not request.strict or len(entity) == len(request.components)) and all(
        each.entity_type in entity
        and (each.match_type == ANY or entity[each.entity_type] == each.match)
        for each in request.components
    )
