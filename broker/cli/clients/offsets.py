"""Asks partitions' leaders for offsets."""

import asyncio
import re
from collections.abc import Iterable
from contextlib import suppress

import click

from broker.cli.clients.client import REQUEST_MS, RETRY_SECONDS, Client, check
from broker.cli.clients.leaders import Place, by_leader
from broker.cli.output import Failure
from broker.cli.units import time_ms
from protocol.errors import ErrorCode
from protocol.messages.list_offsets import (
    ListOffsetsPartition,
    ListOffsetsRequest,
    ListOffsetsTopic,
)
from protocol.topic_partition import by_topic

EARLIEST, LATEST = -2, -1
ATTEMPTS = 20


async def offsets_at(
    client: Client, places: Iterable[Place], timestamp: int, *, committed: bool = False
) -> dict[Place, int]:
    """Leaves out those whose leader does not answer. -1 says that no record is that late.

    With `committed`, a partition ends where its oldest open transaction begins.
    """
    found: dict[Place, int] = {}
    for leader, led in (await by_leader(client, places)).items():
        topics = [
            ListOffsetsTopic(name, [ListOffsetsPartition(i, timestamp=timestamp) for i in indexes])
            for name, indexes in by_topic(led).items()
        ]
        with suppress(Failure):
            request = ListOffsetsRequest(-1, int(committed), topics, REQUEST_MS)
            for topic in (await client.call(request, leader)).topics:
                for each in topic.partitions:
                    if each.error_code == ErrorCode.TOPIC_AUTHORIZATION_FAILED:
                        check(each)
                    if not each.error_code:
                        found[topic.name, each.partition_index] = each.offset
    return found


async def every_offset_at(
    client: Client, places: list[Place], timestamp: int, *, committed: bool = False
) -> dict[Place, int]:
    """Waits a little for leaders, and fails without one. After the last record comes the end."""
    for _ in range(ATTEMPTS):
        found = await offsets_at(client, places, timestamp, committed=committed)
        if not (missing := [place for place in places if place not in found]):
            if late := [place for place in places if found[place] < 0 <= timestamp]:
                found |= await every_offset_at(client, late, LATEST, committed=committed)
            return found
        await asyncio.sleep(RETRY_SECONDS)
    for leader in await by_leader(client, missing):
        await client.call(ListOffsetsRequest(-1), leader)  # says why, if it cannot be reached
    message = "{}-{} has no leader that answers. `cordwood cluster status` shows what is down."
    raise Failure(message.format(*missing[0]))


async def offsets_named(client: Client, places: list[Place], where: str) -> dict[Place, int]:
    """`where` is what a user typed after --to. An offset may lie outside the log."""
    if re.fullmatch(r"[0-9]{1,19}", where):
        return dict.fromkeys(places, int(where))
    timestamp = {"earliest": EARLIEST, "latest": LATEST}.get(where.lower(), time_ms(where))
    if timestamp is None:
        forms = "earliest, latest, an offset, a time such as 2026-03-01T12:00Z, or a duration"
        raise click.UsageError(f"--to takes {forms} such as 1h, not {where!r}.")
    return await every_offset_at(client, places, timestamp)
