"""`cordwood produce`: writes records to a topic."""

import os
import time
from collections.abc import AsyncIterator, Callable
from functools import partial

import click

from broker.cli.arguments import Pair, key_hex_option, key_of, partition_option
from broker.cli.clients.client import Client
from broker.cli.clients.kafka import kafka_options
from broker.cli.clients.registry_options import RegistryFlags, registry_options
from broker.cli.clients.writing import Writer
from broker.cli.completion import topics
from broker.cli.input_lines import input_lines
from broker.cli.output import Failure, counted, json_option, print_json, say
from broker.cli.record_json import parse_record
from protocol.errors import KafkaError
from protocol.records.compression import Codec
from protocol.records.record import Header, Record


@click.command("produce")
@click.argument("topic", shell_complete=topics)
@click.argument("values", nargs=-1)
@click.option("--key", "-k", help="The key of every record.")
@key_hex_option
@click.option("--separator", "-s", metavar="TEXT", help="Each line is key, this text, value.")
@click.option("--tombstone", is_flag=True, help="Write one record with --key and no value.")
@click.option("--from-json", is_flag=True, help="Each line is JSON, as `consume --json` prints.")
@click.option("--header", "-H", type=Pair(), multiple=True, help="May be repeated.")
@partition_option
@click.option("--compression", type=click.Choice(["gzip", "snappy", "lz4", "zstd"]))
@click.option("--subject", help="Values are JSON, to encode with this subject's latest schema.")
@click.option("--key-subject", help="The same for keys.")
@json_option
@registry_options
@kafka_options
async def command(
    client: Client,
    registry: RegistryFlags,
    topic: str,
    values: tuple[str, ...],
    key: str | None,
    key_hex: bytes | None,
    separator: str | None,
    tombstone: bool,
    from_json: bool,
    header: tuple[tuple[str, str], ...],
    partition: int | None,
    compression: str | None,
    subject: str | None,
    key_subject: str | None,
    as_json: bool,
) -> None:
    """Write records: the VALUES, or else each line of standard input.

    Blank lines are skipped. It returns when every record is acknowledged.

    \b
    Examples:
      cordwood produce users --key alice '{"plan": "pro"}'
      cordwood produce users --key alice --tombstone
      cordwood produce users --separator = < users.txt
      cordwood produce orders --subject orders-value '{"id": 1}'
    """
    fixed_key = key_of(key, key_hex)
    if (fixed_key is not None) + bool(separator) + from_json > 1:
        raise click.UsageError("Give one of --key, --separator and --from-json at most.")
    if tombstone and (fixed_key is None or values):
        raise click.UsageError("--tombstone takes a --key, and no value.")
    parse: Callable[[bytes], Record] = partial(Record, fixed_key)
    if from_json or separator:
        parse = partial(_split, os.fsencode(separator)) if separator else parse_record
    if tombstone:
        parse, values = lambda _: Record(fixed_key, None), ("",)
    if (key_subject, subject) != (None, None):
        parse = _encoding(parse, registry, key_subject, subject)
    spaces_count = not (from_json or separator or subject)
    headers: list[Header] = [(name, os.fsencode(text)) for name, text in header]

    writer = await Writer.open(client, topic, partition, Codec[(compression or "none").upper()])
    try:
        async for records in _records(values, parse, spaces_count=spaces_count):
            await writer.write(_completed(records, headers))
    except (Failure, KafkaError):
        say(f"Stopped, having written {counted(writer.written, 'record')}.", err=True)
        raise
    if as_json:
        print_json({"topic": topic, "records": writer.written})
    else:
        say(f"Wrote {counted(writer.written, 'record')} to {topic}.")


def _completed(records: list[Record], headers: list[Header]) -> list[Record]:
    now = time.time_ns() // 1_000_000
    return [
        Record(r.key, r.value, now if r.timestamp < 0 else r.timestamp, 0, [*r.headers, *headers])
        for r in records
    ]


def _encoding(
    parse: Callable[[bytes], Record], flags: RegistryFlags, *subjects: str | None
) -> Callable[[bytes], Record]:
    """`subjects` are those of the key and of the value."""
    from broker.cli.clients.registry import Registry

    registry = Registry(flags)
    key, value = (None if each is None else registry.encoder(each) for each in subjects)

    def parse_and_encode(line: bytes) -> Record:
        record = parse(line)
        encoded = (
            key(record.key) if key else record.key,
            value(record.value) if value else record.value,
        )
        return Record(*encoded, record.timestamp, 0, record.headers)

    return parse_and_encode


def _split(separator: bytes, line: bytes) -> Record:
    key, found, value = line.partition(separator)
    if not found:
        raise ValueError(f"it has no separator, {os.fsdecode(separator)!r}")
    return Record(key, value)


async def _records(
    values: tuple[str, ...], parse: Callable[[bytes], Record], *, spaces_count: bool
) -> AsyncIterator[list[Record]]:
    """As many at a time as have arrived. All that precede a bad line are yielded."""
    number = 0
    async for lines in _given(values) if values else input_lines():
        records = []
        for line in lines:
            number += 1
            try:
                if values or (line if spaces_count else line.strip()):
                    records.append(parse(line))
            except ValueError as error:
                yield records
                raise Failure(f"Line {number}: {error}.") from None
        yield records


async def _given(values: tuple[str, ...]) -> AsyncIterator[list[bytes]]:
    yield list(map(os.fsencode, values))
