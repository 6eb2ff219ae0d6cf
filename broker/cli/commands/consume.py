"""`cordwood consume`: prints a topic's records."""

import asyncio
import os
import re
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from functools import partial

import click

from broker.cli.arguments import Time, Whole, key_hex_option, key_of, partition_option
from broker.cli.clients import group_calls
from broker.cli.clients.client import Client
from broker.cli.clients.group_member import read_as_member
from broker.cli.clients.kafka import kafka_options
from broker.cli.clients.leaders import Place
from broker.cli.clients.offsets import EARLIEST, LATEST, every_offset_at
from broker.cli.clients.reading import Consumed, Reader, Records
from broker.cli.clients.registry_options import RegistryFlags, registry_options
from broker.cli.clients.topic_calls import find_topic, indexes_of
from broker.cli.completion import groups, topics
from broker.cli.output import Failure, json_option
from broker.cli.record_lines import (
    DEFAULT_FORMAT,
    FIELDS,
    Filter,
    as_json_lines,
    decoded,
    formatted,
)

_Decode = Callable[[list[Consumed]], list[Consumed]]


@click.command("consume")
@click.argument("topic", shell_complete=topics)
@partition_option
@click.option(
    "--offset",
    "-o",
    type=int,
    metavar="N",
    help="Start here in each partition; below 0, that far before its end.",
)
@click.option("--end-offset", type=Whole(0), metavar="N", help="Stop before this one.")
@click.option("--since", type=Time(), help="Only records from this time on, such as 1h for ago.")
@click.option("--until", type=Time(), help="Only records before this time.")
@click.option("--key", "-k", help="Only records with this key.")
@key_hex_option
@click.option(
    "--header",
    "-H",
    multiple=True,
    metavar="NAME[=VALUE]",
    help="Only records with this header. May be repeated.",
)
@click.option("--grep", metavar="REGEX", help="Only records whose value has a match.")
@click.option(
    "--from-end", is_flag=True, help="Only what is written from now on. Implies --follow."
)
@click.option(
    "--from-beginning", is_flag=True, help="As without it, for those used to Kafka's tool."
)
@click.option("--follow", "-f", is_flag=True, help="Keep waiting for more.")
@click.option("--max-records", "-n", type=Whole(1), metavar="N", help="Stop after these.")
@click.option(
    "--group",
    "-g",
    shell_complete=groups,
    help="Go on from this group's offsets, and commit what is printed.",
)
@click.option("--uncommitted", is_flag=True, help="Include open and aborted transactions.")
@click.option("--values", "only_values", is_flag=True, help="Print only the values.")
@click.option("--format", "template", metavar="TEXT", help=f"A line, with some of {FIELDS}.")
@json_option
@registry_options
@kafka_options
async def command(
    client: Client,
    registry: RegistryFlags,
    topic: str,
    partition: int | None,
    offset: int | None,
    end_offset: int | None,
    since: int | None,
    until: int | None,
    key: str | None,
    key_hex: bytes | None,
    header: tuple[str, ...],
    grep: str | None,
    from_end: bool,
    from_beginning: bool,
    follow: bool,
    max_records: int | None,
    group: str | None,
    uncommitted: bool,
    only_values: bool,
    template: str | None,
    as_json: bool,
) -> None:
    """Print a topic's records, from its start to its present end.

    Each line has the partition, offset, key and value, with tabs. Bytes that are not printable
    are escaped; --json gives a line a record that loses nothing. With --registry, keys and
    values that have a schema are shown and searched as JSON.

    \b
    Examples:
      cordwood consume users
      cordwood consume orders --offset -10 --follow
      cordwood consume orders --since 1h --grep refund --format '{time} {key} {value}'
    """
    follow |= from_end
    wanted = Filter(since, until, key_of(key, key_hex), tuple(map(_header, header)), _pattern(grep))
    if offset is not None and (from_end or group):
        raise click.UsageError("--offset goes with neither --from-end nor --group.")
    if from_beginning and (from_end or offset is not None):
        raise click.UsageError("--from-beginning goes with neither --from-end nor --offset.")
    if since is not None and until is not None and since >= until:
        raise click.UsageError("--since must be the earlier time, as in --since 2h --until 1h.")
    if follow and (until, end_offset) != (None, None):
        raise click.UsageError("--follow has no end, so it takes neither --until nor --end-offset.")
    if group and wanted != Filter():
        raise click.UsageError("--group would commit past what a filter skips. Leave one out.")
    if template is not None and (only_values or as_json):
        raise click.UsageError("--format goes with neither --values nor --json.")
    usual = "{value}" if only_values else DEFAULT_FORMAT
    layout = as_json_lines if as_json else formatted(usual if template is None else template)
    decode = _decoder(registry)

    places = [(topic, index) for index in indexes_of(await find_topic(client, topic), partition)]
    committed = not uncommitted
    if group and follow and partition is None:
        read = read_as_member(
            client, topic, group, max_records, from_end=from_end, committed=committed
        )
        source = _decoding(read, decode)
    else:
        ends = await every_offset_at(client, places, LATEST, committed=committed)
        starts = ends if from_end else await _starts(client, ends, offset, since)
        if group:
            starts = starts | await _group_offsets(client, group, places)
        if end_offset is not None:
            ends = {place: min(end, end_offset) for place, end in ends.items()}
        reader = Reader(client, topic, starts, None if follow else ends, committed=committed)
        source = _read(client, topic, _decoding(reader.read(), decode), wanted, max_records, group)
    with suppress(asyncio.CancelledError):  # Ctrl-C
        async with aclosing(source):
            async for index, records in source:
                click.echo(layout(topic, index, records), nl=False, color=True)


def _decoder(flags: RegistryFlags) -> _Decode | None:
    if not flags.url:
        return None
    from broker.cli.clients.registry import Registry

    return partial(decoded, Registry(flags).decode)


async def _decoding(
    source: AsyncGenerator[Records], decode: _Decode | None
) -> AsyncGenerator[Records]:
    async with aclosing(source):
        async for index, records in source:
            yield index, decode(records) if decode else records


def _header(text: str) -> tuple[str, bytes | None]:
    name, equals, value = text.partition("=")
    return name, os.fsencode(value) if equals else None


def _pattern(text: str | None) -> re.Pattern[str] | None:
    try:
        return None if text is None else re.compile(text)
    except (re.error, OverflowError, RecursionError):
        problem = f"--grep takes a regular expression, which {text!r} is not."
        raise click.UsageError(f"{problem} Put \\ before ( [ * + or ? to match it.") from None


async def _starts(
    client: Client, ends: dict[Place, int], offset: int | None, since: int | None
) -> dict[Place, int]:
    starts = await every_offset_at(client, list(ends), EARLIEST if since is None else since)
    if offset is None:
        return starts
    return {
        place: max(min(offset if offset >= 0 else end + offset, end), starts[place])
        for place, end in ends.items()
    }


async def _group_offsets(client: Client, group: str, places: list[Place]) -> dict[Place, int]:
    found = await group_calls.describe(client, group)
    if found and found.members:
        raise Failure(f"{group} has members. Only --follow on the whole topic can join them.")
    offsets = found.committed() if found else {}
    return {place: offsets[place] for place in places if place in offsets}


async def _read(
    client: Client,
    topic: str,
    source: AsyncGenerator[Records],
    wanted: Filter,
    limit: int | None,
    group: str | None,
) -> AsyncGenerator[Records]:
    """Commits records once the caller asks for the next ones."""
    async for index, found in source:
        if records := wanted.select(found)[:limit]:
            yield index, records
            if group:
                await group_calls.commit(client, group, {(topic, index): records[-1].offset + 1})
            if limit is not None and not (limit := limit - len(records)):
                return
