"""Reads a topic as a member of a consumer group, with aiokafka's consumer."""

import logging
from collections.abc import AsyncGenerator
from contextlib import suppress

from aiokafka import AIOKafkaConsumer, errors

from broker.cli.clients.client import Client
from broker.cli.clients.reading import WAIT_MS, Records
from broker.cli.output import Exit, Failure
from protocol.errors import ErrorCode, KafkaError


async def read_as_member(
    client: Client, topic: str, group: str, limit: int | None, *, from_end: bool, committed: bool
) -> AsyncGenerator[Records]:
    """Commits records once the caller asks for the next ones."""
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    try:
        async with AIOKafkaConsumer(
            topic,
            **client.aiokafka_arguments,
            group_id=group,
            enable_auto_commit=False,
            auto_offset_reset="latest" if from_end else "earliest",
            isolation_level="read_committed" if committed else "read_uncommitted",
            fetch_max_wait_ms=WAIT_MS,
        ) as consumer:
            while limit != 0:
                found = await consumer.getmany(timeout_ms=WAIT_MS, max_records=limit)
                for place, records in found.items():
                    yield place.partition, records
                    limit = None if limit is None else limit - len(records)
                    with suppress(errors.CommitFailedError, errors.IllegalStateError):  # rebalance
                        await consumer.commit({place: records[-1].offset + 1})
    except errors.BrokerResponseError as error:
        raise KafkaError(ErrorCode(error.errno)) from None
    except (errors.KafkaError, TimeoutError):
        message = f"Lost the broker at {client.bootstrap}. Run this again when it is back."
        raise Failure(message, Exit.UNREACHABLE) from None
