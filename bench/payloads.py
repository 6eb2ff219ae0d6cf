"""Record batches, and the frames that write and read them. Every broker gets the same."""

import json
from collections.abc import Iterable
from functools import cache
from random import Random

from harness.batches import batch
from harness.client import FETCH_VERSION, PRODUCE_VERSION, fetch_request, produce_request
from protocol.header import request_frame

CLIENT_ID = "bench"


@cache
def random_batch(records: int, record_bytes: int, seed: int = 0) -> bytes:
    random = Random(seed)
    return batch(*(random.randbytes(record_bytes) for _ in range(records)))


@cache
def json_batch(records: int, seed: int) -> bytes:
    """Events of about 90 bytes."""
    random = Random(seed)
    events = (
        {
            "id": random.randrange(10**9),
            "user": f"user-{random.randrange(10**5)}",
            "action": random.choice(["view", "click", "search", "purchase"]),
            "amount": random.randrange(10**5) / 100,
            "ok": random.random() < 0.9,
        }
        for _ in range(records)
    )
    return batch(*(json.dumps(event).encode() for event in events))


def produce_frame(topic: str, partition: int, records: bytes) -> bytes:
    """With acks=all, which is the clients' default."""
    return request_frame(produce_request(topic, records, partition), PRODUCE_VERSION, 0, CLIENT_ID)


def fetch_frame(topic: str, partitions: Iterable[int], offset: int) -> bytes:
    """For up to 1 MiB from each partition, waiting until there is something to read."""
    offsets = dict.fromkeys(partitions, offset)
    request = fetch_request(topic, offsets, min_bytes=1, max_wait_ms=30_000)
    return request_frame(request, FETCH_VERSION, 0, CLIENT_ID)
