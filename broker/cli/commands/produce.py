"""`cordwood produce`: writes records to a topic."""

import asyncio
import codecs
import os
import signal
import sys
from collections.abc import AsyncIterator, Callable
from functools import partial
from io import BufferedReader
from typing import cast

import click
from aiokafka import AIOKafkaProducer

from broker.cli.arguments import Pair, key_hex_option, key_of, partition_option
from broker.cli.clients.client import Client, check
from broker.cli.clients.kafka import kafka_options
from broker.cli.output import Failure, counted, json_option, print_json, say
from broker.cli.record_json import parse_record
from protocol.errors import ErrorCode
from protocol.messages.metadata import MetadataRequest, MetadataRequestTopic
from protocol.records.record import Record

CHUNK_BYTES = 1 << 20
MAX_LINE_BYTES = 64 << 20


@click.command("produce")
@click.argument("topic")
@click.argument("values", nargs=-1)
@click.option("--key", "-k", help="The key of every record.")
@key_hex_option
@click.option("--separator", "-s", metavar="TEXT", help="Each line is key, this text, value.")
@click.option("--tombstone", is_flag=True, help="Write one record with --key and no value.")
@click.option("--from-json", is_flag=True, help="Each line is JSON, as `consume --json` prints.")
@click.option("--header", "-H", type=Pair(), multiple=True, help="May be repeated.")
@partition_option
@click.option("--compression", type=click.Choice(["gzip", "snappy", "lz4", "zstd"]))
@json_option
@kafka_options
async def command(
    client: Client,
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
    as_json: bool,
) -> None:
    """Write records: the VALUES, or else each line of standard input.

    Blank lines are skipped. It returns when every record is acknowledged.

    \b
    Examples:
      cordwood produce users --key alice '{"plan": "pro"}'
      cordwood produce users --key alice --tombstone
      cordwood produce users --separator = < users.txt
    """
    fixed_key = key_of(key, key_hex)
    if (fixed_key is not None) + bool(separator) + from_json > 1:
        raise click.UsageError("Give one of --key, --separator and --from-json at most.")
    if tombstone and (fixed_key is None or values):
        raise click.UsageError("--tombstone takes a --key, and no value.")
    parse: Callable[[bytes], Record] = partial(Record, fixed_key)
    if from_json or separator:
        parse = partial(_split, os.fsencode(separator)) if separator else parse_record
    headers = [(name, os.fsencode(text)) for name, text in header]

    await _check_destination(client, topic, partition)
    count = 0
    async with AIOKafkaProducer(
        **client.aiokafka_arguments,
        acks="all",
        compression_type=compression,
        max_request_size=MAX_LINE_BYTES,
        linger_ms=2,
    ) as producer:
        given = [Record(fixed_key, None)] if tombstone else None
        async for records in _records(given, values, parse):
            sent = [
                await producer.send(
                    topic,
                    each.value,
                    each.key,
                    partition,
                    each.timestamp if each.timestamp >= 0 else None,
                    [*each.headers, *headers],
                )
                for each in records
            ]
            outcomes = await asyncio.gather(*sent, return_exceptions=True)
            failures = [each for each in outcomes if isinstance(each, BaseException)]
            count += len(outcomes) - len(failures)
            if failures:
                say(f"Stopped after {counted(count, 'record')}.", err=True)
                raise failures[0]
    if as_json:
        print_json({"topic": topic, "records": count})
    else:
        say(f"Wrote {counted(count, 'record')} to {topic}.")


async def _check_destination(client: Client, topic: str, partition: int | None) -> None:
    """aiokafka would keep trying a topic that is not there."""
    request = MetadataRequest([MetadataRequestTopic(name=topic)], allow_auto_topic_creation=True)
    for _ in range(10):  # one that is being created is unknown for a moment
        (found,) = (await client.call(request)).topics
        if found.error_code not in (
            ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
            ErrorCode.LEADER_NOT_AVAILABLE,
        ):
            break
        await asyncio.sleep(0.1)
    else:
        raise Failure(f"There is no topic {topic!r}.")
    check(found)
    if partition is not None and partition >= len(found.partitions):
        raise Failure(f"{topic} has no partition {partition}.")


def _split(separator: bytes, line: bytes) -> Record:
    key, found, value = line.partition(separator)
    if not found:
        raise ValueError("it has no separator")
    return Record(key, value)


async def _records(
    given: list[Record] | None, values: tuple[str, ...], parse: Callable[[bytes], Record]
) -> AsyncIterator[list[Record]]:
    """As many at a time as have arrived. All that precede a bad line are yielded."""
    if given:
        yield given
        return
    number = 0
    async for lines in _lines(values):
        records = []
        for line in lines:
            number += 1
            try:
                if line or values:
                    records.append(parse(line))
                if records and records[-1].key is None and records[-1].value is None:
                    records.pop()
                    raise ValueError("it has neither a key nor a value")
            except ValueError as error:
                yield records
                raise Failure(f"Line {number}: {error}. Those before it were written.") from None
        yield records


async def _lines(values: tuple[str, ...]) -> AsyncIterator[list[bytes]]:
    if values:
        yield list(map(os.fsencode, values))
        return
    rest, mark = b"", codecs.BOM_UTF8
    while chunk := await _read_input():
        *lines, rest = (rest + chunk.removeprefix(mark)).split(b"\n")
        mark = b""
        yield [line.removesuffix(b"\r") for line in lines]
        if len(rest) > MAX_LINE_BYTES:
            raise Failure(f"A line is longer than {MAX_LINE_BYTES >> 20} MiB.")
    yield [rest]


async def _read_input() -> bytes:
    # A thread that waits for input cannot be stopped, and nothing is unacknowledged meanwhile.
    handler = signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        return await asyncio.to_thread(cast(BufferedReader, sys.stdin.buffer).read1, CHUNK_BYTES)
    finally:
        signal.signal(signal.SIGINT, handler)
