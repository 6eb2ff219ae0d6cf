"""`cordwood consume`: prints a topic's records."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

import click
from aiokafka import AIOKafkaConsumer, TopicPartition, errors

from broker.cli.arguments import partition_option
from broker.cli.clients import group_calls
from broker.cli.clients.client import Client
from broker.cli.clients.kafka import kafka_options
from broker.cli.clients.topic_calls import find_topic
from broker.cli.output import Failure, bytes_text, json_option, print_json
from broker.cli.record_json import record_fields

POLL_MS = 200


@click.command("consume")
@click.argument("topic")
@partition_option
@click.option(
    "--offset",
    "-o",
    type=int,
    metavar="N",
    help="Start here in each partition; below 0, that far before its end.",
)
@click.option(
    "--from-end", is_flag=True, help="Only what is written from now on. Implies --follow."
)
@click.option("--follow", "-f", is_flag=True, help="Keep waiting for more.")
@click.option("--max-records", "-n", type=click.IntRange(1), metavar="N", help="Stop after these.")
@click.option("--group", "-g", help="Go on from this group's offsets, and commit what is printed.")
@click.option("--uncommitted", is_flag=True, help="Include open and aborted transactions.")
@click.option("--values", "only_values", is_flag=True, help="Print only the values.")
@json_option
@kafka_options
async def command(
    client: Client,
    topic: str,
    partition: int | None,
    offset: int | None,
    from_end: bool,
    follow: bool,
    max_records: int | None,
    group: str | None,
    uncommitted: bool,
    only_values: bool,
    as_json: bool,
) -> None:
    """Print a topic's records, from its start to its present end.

    Each line has the partition, offset, key and value, with tabs. Bytes that are not printable
    are escaped; --json gives a line a record that loses nothing.

    \b
    Examples:
      cordwood consume users
      cordwood consume orders --offset -10 --follow
    """
    if offset is not None and (from_end or group):
        raise click.UsageError("--offset goes with neither --from-end nor --group.")
    follow |= from_end
    indexes = [each.partition_index for each in (await find_topic(client, topic)).partitions]
    if partition is not None and partition not in indexes:
        raise Failure(f"{topic} has no partition {partition}.")
    places = [TopicPartition(topic, index) for index in indexes if partition in (None, index)]
    joins = bool(group and follow and partition is None)
    found = await group_calls.describe(client, group) if group and not joins else None
    if found and found.members:
        raise Failure(f"{group} has members. Only --follow on the whole topic can join them.")

    async with AIOKafkaConsumer(
        *([topic] if joins else []),
        **client.aiokafka_arguments,
        group_id=group,
        enable_auto_commit=False,
        auto_offset_reset="latest" if from_end else "earliest",
        isolation_level="read_uncommitted" if uncommitted else "read_committed",
        fetch_max_wait_ms=POLL_MS,
    ) as consumer:
        if not joins:
            consumer.assign(places)
        ends = {} if joins else await consumer.end_offsets(places)
        if offset is not None:
            for place, start in (await consumer.beginning_offsets(places)).items():
                wanted = offset if offset >= 0 else ends[place] + offset
                consumer.seek(place, min(max(wanted, start), ends[place]))
        with suppress(asyncio.CancelledError):  # Ctrl-C
            async for records in _poll(client, consumer, None if follow else ends, max_records):
                for record in records:
                    _print(record, only_values, as_json)
                if group and records:
                    await _commit(consumer, records)


async def _poll(
    client: Client, consumer: Any, ends: dict[Any, int] | None, limit: int | None
) -> AsyncIterator[list[Any]]:
    """Until `limit` records have come, or every partition has reached its end."""
    while limit != 0:
        unread = [
            place for place, end in (ends or {}).items() if await consumer.position(place) < end
        ]
        if ends is not None and not unread:
            return
        found = await consumer.getmany(*unread, timeout_ms=POLL_MS, max_records=limit)
        records = [
            record
            for place, some in found.items()
            for record in some
            if ends is None or record.offset < ends[place]
        ]
        if limit is not None:
            limit -= len(records)
        yield records
        if not found and ends is not None:
            await client.metadata([])  # aiokafka would wait for ever for a broker that has gone


async def _commit(consumer: Any, records: list[Any]) -> None:
    offsets = {TopicPartition(each.topic, each.partition): each.offset + 1 for each in records}
    with suppress(errors.CommitFailedError, errors.IllegalStateError):  # a rebalance took them
        await consumer.commit(offsets)


def _print(record: Any, only_values: bool, as_json: bool) -> None:
    if as_json:
        place = {
            name: getattr(record, name) for name in ("topic", "partition", "offset", "timestamp")
        }
        print_json(place | record_fields(record.key, record.value, record.headers), one_line=True)
    elif only_values:
        click.echo(bytes_text(record.value))
    else:
        key, value = bytes_text(record.key), bytes_text(record.value)
        click.echo(f"{record.partition}\t{record.offset}\t{key}\t{value}")
