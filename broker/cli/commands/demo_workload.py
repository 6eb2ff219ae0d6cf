"""The demo's topics, and the clients that use them."""

import asyncio
import json
import logging
from itertools import count
from random import Random

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer

from broker.cli.clients import topic_calls
from broker.cli.clients.client import Client
from broker.client.client import Security

TICK_SECONDS = 0.1
NAMES = ("ada", "alan", "barbara", "donald", "edsger", "frances", "grace", "ken", "leslie", "radia")
PAGES = ("/", "/search", "/pricing", "/docs", "/cart", "/checkout")

# Segments roll on time, because segment.bytes cannot be set below 1 MiB.
TOPICS = {
    "clicks": (2, {"segment.ms": "6000", "retention.ms": "30000"}),
    "profiles": (
        2,
        {
            "cleanup.policy": "compact",
            "segment.ms": "4000",
            "min.compaction.lag.ms": "8000",
            "delete.retention.ms": "20000",
        },
    ),
    "carts": (
        1,
        {"cleanup.policy": "compact,delete", "segment.ms": "5000", "retention.ms": "40000"},
    ),
}


class Workload:
    def __init__(self, bootstrap: str) -> None:
        logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
        self._bootstrap = bootstrap
        self._random = Random(0)

    async def prepare(self) -> None:
        client = Client(self._bootstrap, Security())
        try:
            for name, (partitions, config) in TOPICS.items():
                await topic_calls.create(client, name, partitions, 1, config, if_not_exists=False)
        finally:
            client.close()

    async def run(self) -> None:
        """Until it is cancelled."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._write())
            tasks.create_task(self._read("dashboard", ("clicks", "profiles"), nap_seconds=1))
            tasks.create_task(self._read("archiver", tuple(TOPICS), nap_seconds=15))

    async def _write(self) -> None:
        pick, number = self._random.choice, self._random.randrange
        async with AIOKafkaProducer(
            bootstrap_servers=self._bootstrap,
            client_id="shop",
            key_serializer=str.encode,
            value_serializer=lambda value: None if value is None else json.dumps(value).encode(),
        ) as producer:
            for tick in count():
                user = f"{pick(NAMES)}-{number(100)}"
                await producer.send("clicks", {"page": pick(PAGES), "ms": number(900)}, user)
                for _ in range(4):
                    profile = {"plan": pick(("free", "pro")), "version": tick}
                    user = f"{pick(NAMES)}-{number(12)}"
                    await producer.send("profiles", profile if number(25) else None, user)
                await producer.send(
                    "carts", {"items": number(1, 9)}, f"cart-{tick // 4 + number(9)}"
                )
                await asyncio.sleep(TICK_SECONDS)

    async def _read(self, group: str, topics: tuple[str, ...], nap_seconds: float) -> None:
        async with AIOKafkaConsumer(
            *topics,
            bootstrap_servers=self._bootstrap,
            group_id=group,
            client_id=group,
            auto_offset_reset="earliest",
            enable_auto_commit=False,
        ) as consumer:
            while True:
                for _ in range(3):  # the first brings only what was fetched before the nap
                    await consumer.getmany(timeout_ms=200)
                await consumer.commit()
                await asyncio.sleep(nap_seconds)
