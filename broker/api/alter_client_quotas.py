"""AlterClientQuotas. A change is durable, and in force on this broker, when the answer leaves."""

from collections import Counter

import structlog

from broker.metadata.image import Image
from broker.metadata.quotas import QUOTAS, Quota, quota_row
from broker.metadata.store import Changes
from broker.quotas.entities import check_entity, check_rate, invalid
from broker.requests.context import Call
from broker.security.access import Operation, Resource
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.alter_client_quotas import (
    Alteration,
    AlterationResult,
    AlterClientQuotasRequest,
    AlterClientQuotasResponse,
)

log = structlog.get_logger()


async def handle(request: AlterClientQuotasRequest, call: Call) -> AlterClientQuotasResponse:
    rows = [quota_row(_entity(each)) for each in request.entries]
    mentions, results = Counter(rows), []
    for row, asked in dict(zip(rows, request.entries, strict=True)).items():
        try:
            call.require(Operation.ALTER_CONFIGS, Resource.CLUSTER)
            if mentions[row] > 1:
                raise invalid("The request names this entity twice.")
            _check(asked)
            if not request.validate_only:
                await _alter(call, row, asked)
            results.append(AlterationResult(ErrorCode.NONE, None, asked.entity))
        except KafkaError as error:
            results.append(AlterationResult(error.code, error.message, asked.entity))
    return AlterClientQuotasResponse(entries=results)


def _entity(asked: Alteration) -> dict[str, str | None]:
    return {each.entity_type: each.entity_name for each in asked.entity}


def _check(asked: Alteration) -> None:
    check_entity(entity := _entity(asked))
    if len(entity) < len(asked.entity) or len({op.key for op in asked.ops}) < len(asked.ops):
        raise invalid("The request names an entity type or a quota twice.")
    for op in asked.ops:
        if not op.remove:
            check_rate(entity, op.key, op.value)


async def _alter(call: Call, row: str, asked: Alteration) -> None:
    def decide(image: Image) -> Changes:
        stored = image.rows(QUOTAS).get(row)
        rates = dict(stored.rates) if stored else {}
        for op in asked.ops:
            if op.remove:
                rates.pop(op.key, None)
            else:
                rates[op.key] = op.value
        return QUOTAS.put(row, Quota(_entity(asked), rates)) if rates else QUOTAS.delete(row)

    await call.parts.metadata.change(decide)
    keys = ",".join(op.key for op in asked.ops)[:1000]
    log.info("quotas changed", entity=row[:1000], keys=keys, by=call.session.principal)
