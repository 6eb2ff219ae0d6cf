"""Checks and changes the settings of the topics, groups and brokers that a request names."""

import re
from collections import Counter
from collections.abc import AsyncIterator, Mapping, Sequence

import structlog
from msgspec import Struct

from broker.config.edits import Edit, check_edits, edit_broker, edit_group, edit_topic
from broker.metadata.topics import check_name
from broker.requests.context import Call
from broker.runtime.turns import in_turns
from broker.security.access import Operation, Resource
from protocol.errors import ErrorCode, KafkaError

log = structlog.get_logger()

TOPIC, BROKER, GROUP = 2, 4, 32  # resource types
CLUSTER_DEFAULTS = ""  # the name of a broker resource


class Alteration(Struct):
    resource_type: int
    name: str
    edits: Sequence[Edit]


def check_resource(call: Call, operation: Operation, resource_type: int, name: str) -> None:
    """Raises KafkaError unless the resource is one that this caller may address here."""
    if resource_type == TOPIC:
        call.require(operation, Resource.TOPIC, name)
        if not name and operation == Operation.ALTER_CONFIGS:
            raise KafkaError(ErrorCode.INVALID_REQUEST, "Topics have no default resource.")
        check_name(name)
    elif resource_type == BROKER:
        call.require(operation, Resource.CLUSTER)
        if name != CLUSTER_DEFAULTS and not re.fullmatch(rf"0*{call.parts.node_id}", name):
            message = f"This is broker {call.parts.node_id}, not {name[:200]}."
            raise KafkaError(ErrorCode.INVALID_REQUEST, message)
    elif resource_type == GROUP:
        call.require(operation, Resource.GROUP, name)
        if not name:
            raise KafkaError(ErrorCode.INVALID_REQUEST, "Groups have no default resource.")
    else:
        message = f"Only topics, groups and brokers have settings, not type {resource_type}."
        raise KafkaError(ErrorCode.INVALID_REQUEST, message)


async def alter(
    call: Call, alterations: Sequence[Alteration], *, replace: bool, validate_only: bool
) -> AsyncIterator[tuple[int, str | None, int, str]]:
    """For each resource its error code, error message, type and name."""
    mentions = Counter((each.resource_type, each.name) for each in alterations)
    async for each in in_turns(alterations):
        resource = each.resource_type, each.name
        try:
            if mentions[resource] > 1:
                raise KafkaError(ErrorCode.INVALID_REQUEST, "The request names this twice.")
            await _alter_one(call, each, replace, validate_only)
        except KafkaError as error:
            yield error.code, error.message, *resource
        else:
            yield ErrorCode.NONE, None, *resource


async def _alter_one(call: Call, asked: Alteration, replace: bool, validate_only: bool) -> None:
    parts, name = call.parts, asked.name
    check_resource(call, Operation.ALTER_CONFIGS, asked.resource_type, name)
    check_edits(asked.edits)

    def edit(overrides: Mapping[str, str]) -> dict[str, str]:
        kept = {} if replace else overrides
        if asked.resource_type == TOPIC:
            return edit_topic(parts.config, kept, asked.edits)
        if asked.resource_type == GROUP:
            return edit_group(parts.config, kept, asked.edits)
        return edit_broker(parts.config, kept, asked.edits, cluster=name == CLUSTER_DEFAULTS)

    if asked.resource_type == TOPIC:
        whose = {"topic": name}
        await parts.controller.set_topic_config(name, edit, validate_only=validate_only)
    elif asked.resource_type == GROUP:
        whose = {"group": name[:200]}
        await parts.controller.set_group_config(name, edit, validate_only=validate_only)
    else:
        row = name and str(parts.node_id)
        whose = {"broker": row or "all"}
        await parts.controller.set_broker_config(row, edit, validate_only=validate_only)
    if not validate_only:
        keys = ",".join(each.key for each in asked.edits)[:1000]
        log.info("settings changed", **whose, keys=keys, by=call.session.principal)
