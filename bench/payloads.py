"""The batches that are replayed, and the frames that carry them. Both brokers get the same."""

import json
from functools import cache
from random import Random

from harness.batches import batch
from harness.client import FETCH_VERSION, PRODUCE_VERSION, fetch_request, produce_request
from protocol.header import request_frame

CLIENT_ID = "bench"


@cache
def random_batch(records: int, record_bytes: int) -> bytes:
    random = Random(0)
    return batch(*(random.randbytes(record_bytes) for _ in range(records)))


@cache
def json_batch(records: int, codec: str) -> bytes:
    """Records of about 90 bytes, which compress as events do."""
    random = Random(0)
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
    return batch(*(json.dumps(event).encode() for event in events), codec=codec)


def produce_frame(topic: str, partition: int, records: bytes) -> bytes:
    """With acks=all, which is the clients' default."""
    return request_frame(produce_request(topic, records, partition), PRODUCE_VERSION, 0, CLIENT_ID)


def fetch_frame(topic: str, partition: int, offset: int) -> bytes:
    """For up to 1 MiB, waiting until there is something to read."""
    request = fetch_request(topic, {partition: offset}, min_bytes=1, max_wait_ms=30_000)
    return request_frame(request, FETCH_VERSION, 0, CLIENT_ID)
