"""Reads and changes the settings of topics, groups and brokers."""

from collections.abc import Iterable, Mapping

from broker.cli.clients.client import Address, Client, check
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.describe_configs import (
    DescribeConfigsRequest,
    DescribeConfigsResource,
    DescribeConfigsResourceResult,
)
from protocol.messages.incremental_alter_configs import (
    AlterableConfig,
    AlterConfigsResource,
    IncrementalAlterConfigsRequest,
)

TOPIC, BROKER, GROUP = 2, 4, 32  # resource types
ALL_BROKERS = ""  # as a broker's name
SET, DELETE = 0, 1
SOURCES = {1: "topic", 2: "broker, live", 3: "cluster, live", 4: "broker", 5: "default", 8: "group"}

Entry = DescribeConfigsResourceResult


async def settings_of(client: Client, kind: int, name: str) -> list[Entry]:
    request = DescribeConfigsRequest([DescribeConfigsResource(kind, name, None)])
    (result,) = (await client.call(request, await _asked(client, kind, name))).results
    check(result)
    return sorted(result.configs, key=lambda entry: entry.name)


async def topics_that_set(client: Client, topics: Iterable[str], keys: list[str]) -> list[str]:
    request = DescribeConfigsRequest([DescribeConfigsResource(TOPIC, t, keys) for t in topics])
    return [
        result.resource_name
        for result in (await client.call(request)).results
        if any(SOURCES.get(each.config_source) == "topic" for each in result.configs)
    ]


async def readable(client: Client, *keys: str) -> dict[str, str | None]:
    """Those of a broker's settings that are set. None is a value that it does not show us."""
    try:
        entries = await settings_of(client, BROKER, str(min(await client.brokers())))
    except KafkaError as error:
        if error.code != ErrorCode.CLUSTER_AUTHORIZATION_FAILED:
            raise
        return dict.fromkeys(keys)
    return {
        each.name: each.value
        for each in entries
        if each.name in keys and SOURCES.get(each.config_source) != "default"
    }


async def alter(
    client: Client,
    kind: int,
    name: str,
    changes: Mapping[str, str | None],
    *,
    validate_only: bool = False,
) -> None:
    """None takes a setting back to its default."""
    edits = [
        AlterableConfig(key, DELETE if value is None else SET, value)
        for key, value in changes.items()
    ]
    resources = [AlterConfigsResource(kind, name, edits)]
    request = IncrementalAlterConfigsRequest(resources, validate_only)
    check((await client.call(request, await _asked(client, kind, name))).responses[0])


async def _asked(client: Client, kind: int, name: str) -> Address | None:
    """Only a broker itself answers for its settings."""
    return await client.address_of(int(name)) if kind == BROKER and name else None
