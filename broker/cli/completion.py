"""Completes names in a shell, by asking the broker that the line so far points at."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from protocol.errors import KafkaError
from protocol.messages.describe_cluster import DescribeClusterRequest

if TYPE_CHECKING:
    from broker.cli.clients.client import Client

PATIENCE_SECONDS = 2

Completer = Callable[[click.Context, click.Parameter, str], list[str]]


def completer(names: Callable[["Client"], Awaitable[Iterable[str]]]) -> Completer:
    """A broker that is away, or refuses, completes nothing."""

    async def ask(ctx: click.Context) -> Iterable[str]:
        from broker.cli.clients.kafka import client_from

        client = client_from(dict(ctx.params))
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                await client.open()
                return await names(client)
        finally:
            client.close()

    def complete(ctx: click.Context, _param: click.Parameter, typed: str) -> list[str]:
        with suppress(click.ClickException, KafkaError, TimeoutError):
            return [n for n in asyncio.run(ask(ctx)) if n.startswith(typed) and _is_plain(n)]
        return []

    return complete


def _is_plain(name: str) -> bool:
    """A shell puts a completion on the line unquoted, and anybody may have chosen the name."""
    return all(each.isalnum() or each in "._-@+/" for each in name)


@completer
async def topics(client: "Client") -> list[str]:
    return sorted(each.name or "" for each in (await client.metadata()).topics)


@completer
async def groups(client: "Client") -> list[str]:
    from broker.cli.clients.group_calls import group_ids

    return await group_ids(client)


@completer
async def brokers(client: "Client") -> list[str]:
    response = await client.call(DescribeClusterRequest(include_fenced_brokers=True))
    return [str(each.broker_id) for each in response.brokers]


@completer
async def transactional_ids(client: "Client") -> list[str]:
    from broker.cli.clients.transaction_calls import coordinated

    return sorted(each.id for each in await coordinated(client) if each.id)


@completer
async def users(client: "Client") -> list[str]:
    from broker.cli.clients.user_calls import mechanisms_by_user

    return list(await mechanisms_by_user(client))


@completer
async def principals(client: "Client") -> list[str]:
    """Without `User:`, which may be left out, and at whose colon bash would split the word."""
    from broker.cli.clients.acl_calls import all_acls

    return sorted({each.principal.removeprefix("User:") for each in await all_acls(client)})


def setting_keys(ctx: click.Context, _param: click.Parameter, typed: str) -> list[str]:
    """Those of the group or topic that the line names, or else a broker's."""
    from broker.config.group_keys import GROUP_KEYS
    from broker.config.settings import DECLARED
    from broker.config.topic_keys import TOPIC_KEYS

    of_topic = ctx.params.get("topic") or "group" not in ctx.params
    keys = GROUP_KEYS if ctx.params.get("group") else TOPIC_KEYS if of_topic else DECLARED
    return sorted(key for key in keys if key.startswith(typed))
