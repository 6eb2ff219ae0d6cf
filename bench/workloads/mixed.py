"""Idempotent producers whose requests all differ, each with batches for a few random partitions."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random

from bench.measure import BYTE_RATE, CPU_PER_REQUEST, Cost, Figures, RecordsLost, Round, expect
from bench.payloads import CLIENT_ID, json_batch, random_batch
from bench.replay import read_reply, replay
from harness.batches import now_ms
from harness.client import PRODUCE_VERSION, TIMEOUT_MS
from protocol.errors import ErrorCode
from protocol.header import request_frame
from protocol.messages.produce import (
    PartitionProduceData,
    ProduceRequest,
    ProduceResponse,
    TopicProduceData,
)
from protocol.records.batch import read_header, seal

PRODUCERS = 8
PARTITIONS = 24


def small_requests(this: Round) -> Figures:
    """1 to 5 JSON records for each of 1 to 3 partitions."""
    batches = [json_batch(1 + seed % 5, seed) for seed in range(500)]
    traffic, cost = _produce(this, batches, most_partitions=3, requests=30_000)
    return cost.of_requests(traffic.requests)


def large_requests(this: Round) -> Figures:
    """16 KB for each of 1 to 8 partitions."""
    batches = [random_batch(16, 1000, seed) for seed in range(50)]
    traffic, cost = _produce(this, batches, most_partitions=8, requests=4_000)
    return {
        BYTE_RATE: cost.of_bytes(traffic.size)[BYTE_RATE],
        CPU_PER_REQUEST: cost.of_requests(traffic.requests)[CPU_PER_REQUEST],
    }


@dataclass
class Traffic:
    """Each producer's frames, and what they come to."""

    topic: str
    scripts: list[list[bytes]] = field(default_factory=list)
    records: Counter[int] = field(default_factory=Counter)  # by partition
    requests: int = 0
    batches: int = 0
    size: int = 0  # of the batches

    def add_producer(
        self, producer_id: int, batches: Sequence[bytes], most_partitions: int, requests: int
    ) -> None:
        random, first_ms = Random(len(self.scripts)), now_ms() - requests
        sequences: Counter[int] = Counter()
        script = []
        for number in range(requests):
            entries = []
            for partition in random.sample(range(PARTITIONS), random.randint(1, most_partitions)):
                batch = memoryview(bytearray(random.choice(batches)))
                header = read_header(batch)
                header.producer_id, header.producer_epoch = producer_id, 0
                header.base_sequence = sequences[partition]
                header.base_timestamp = header.max_timestamp = first_ms + number
                seal(batch, header)
                entries.append(PartitionProduceData(partition, batch))
                sequences[partition] += header.record_count
                self.size += len(batch)
            data = [TopicProduceData(self.topic, entries)]
            request = ProduceRequest(acks=-1, timeout_ms=TIMEOUT_MS, topic_data=data)
            script.append(request_frame(request, PRODUCE_VERSION, number, CLIENT_ID))
            self.batches += len(entries)
        self.scripts.append(script)
        self.records += sequences
        self.requests += requests

    def check(self, this: Round, replies: Sequence[bytes]) -> None:
        """Every batch was acknowledged, and each partition has as many records as it was sent."""
        errors = Counter(
            partition.error_code
            for reply in replies
            for topic in read_reply(ProduceResponse, PRODUCE_VERSION, memoryview(reply)).responses
            for partition in topic.partition_responses
        )
        if refused := {ErrorCode(code).name: count for code, count in errors.items() if code}:
            raise RecordsLost(f"{this.broker.name} refused batches: {refused}")
        expect(errors[ErrorCode.NONE], self.batches, "acknowledged batches")
        with this.broker.connect() as client:
            for partition, records in self.records.items():
                found = client.end_offset(self.topic, partition)
                expect(found, records, f"records in partition {partition}")


def _produce(
    this: Round, batches: Sequence[bytes], most_partitions: int, requests: int
) -> tuple[Traffic, Cost]:
    """The requests are built before the clock starts, and the replies read after it stops."""
    with this.topic(PARTITIONS) as topic, this.broker.connect() as client:
        traffic, each = Traffic(topic), this.scaled(requests // PRODUCERS)
        for _ in range(PRODUCERS):
            traffic.add_producer(client.new_producer_id(), batches, most_partitions, each)
        replies: list[bytes] = []
        with this.timed(traffic.size) as cost:
            replay(this, traffic.scripts, on_reply=lambda reply: replies.append(reply.tobytes()))
        traffic.check(this, replies)
    return traffic, cost
