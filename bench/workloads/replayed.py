"""Ready-made Produce, Fetch and OffsetCommit requests."""

from collections.abc import Mapping

from bench.deliveries import DELIVERIES, time_deliveries
from bench.measure import Cost, Figures, Round, expect
from bench.payloads import CLIENT_ID, fetch_frame, json_batch, produce_frame, random_batch
from bench.replay import CONNECTIONS, Channel, connect, read_reply, replay
from harness.client import FETCH_VERSION
from harness.waiting import wait_until
from protocol.header import request_frame
from protocol.messages.fetch import FetchResponse
from protocol.messages.find_coordinator import FindCoordinatorRequest
from protocol.messages.offset_commit import (
    OffsetCommitRequest,
    OffsetCommitRequestPartition,
    OffsetCommitRequestTopic,
    OffsetCommitResponse,
)
from protocol.records.batch import iter_batches, read_header

KB_RECORDS_IN_16K = 15
KB_RECORDS_IN_256K = 250
BATCHES_PER_FETCH = 4  # of 256 KB
COMMIT_VERSION = 8


def small_requests(this: Round) -> Figures:
    cost, requests = _produce(this, random_batch(1, 100), 80_000)
    return cost.of_requests(requests)


def flushed_requests(this: Round) -> Figures:
    cost, requests = _produce(this, random_batch(1, 1024), 4_000, {"flush.messages": 1})
    return cost.of_requests(requests)


def medium_batches(this: Round) -> Figures:
    return _produce_bytes(this, random_batch(KB_RECORDS_IN_16K, 1024), 16_000)


def large_batches(this: Round) -> Figures:
    return _produce_bytes(this, random_batch(KB_RECORDS_IN_256K, 1024), 1_200)


def compressed_batches(this: Round) -> Figures:
    return _produce_bytes(this, json_batch(160, "lz4"), 20_000)


def cached_fetches(this: Round) -> Figures:
    records = random_batch(KB_RECORDS_IN_256K, 1024)
    step, fetches, passes = KB_RECORDS_IN_256K * BATCHES_PER_FETCH, this.scaled(64), 8
    tally = FetchTally()
    with this.topic(CONNECTIONS) as topic:
        fill(this, topic, CONNECTIONS, records, fetches * BATCHES_PER_FETCH)
        scripts = [
            [fetch_frame(topic, partition, n * step) for n in range(fetches)] * passes
            for partition in range(CONNECTIONS)
        ]
        with this.timed() as cost:
            replay(this, scripts, in_flight=1, on_reply=tally.add)
    expect(tally.records, CONNECTIONS * fetches * passes * step, "records fetched")
    return cost.of_bytes(tally.size)


def latency(this: Round) -> Figures:
    """From a producer's send until a consumer that was waiting has the record."""
    count, tally = this.scaled(DELIVERIES), FetchTally()
    with this.topic() as topic, connect(this) as writing, connect(this) as reading:
        producer = Channel(writing, [produce_frame(topic, 0, random_batch(1, 100))] * count)
        consumer = Channel(reading, [fetch_frame(topic, 0, offset) for offset in range(count)])
        figures = time_deliveries(producer, consumer, count, tally.add)
    expect(tally.records, count, "records fetched")
    return figures


def offset_commits(this: Round) -> Figures:
    """A group on each connection, each waiting for one commit before it sends the next."""
    count, groups = this.scaled(3_000), [f"committer-{n}" for n in range(CONNECTIONS)]
    errors: list[int] = []

    def note_error(reply: memoryview) -> None:
        (topic,) = read_reply(OffsetCommitResponse, COMMIT_VERSION, reply).topics
        errors.append(topic.partitions[0].error_code)

    with this.topic() as topic:
        for group in groups:
            _wait_for_coordinator(this, group, topic)
        scripts = [
            [
                request_frame(_commit(group, topic, offset), COMMIT_VERSION, 0, CLIENT_ID)
                for offset in range(count)
            ]
            for group in groups
        ]
        with this.timed() as cost:
            replay(this, scripts, in_flight=1, on_reply=note_error)
    expect(errors.count(0), count * CONNECTIONS, "commits accepted")
    return cost.of_requests(len(errors))


def fill(this: Round, topic: str, partitions: int, records: bytes, batches: int) -> None:
    """Write the batch to each partition, `batches` times."""
    replay(this, [[produce_frame(topic, index, records)] * batches for index in range(partitions)])


class FetchTally:
    """Counts the whole batches in replies to fetches of one partition."""

    def __init__(self) -> None:
        self.records = 0
        self.size = 0

    def add(self, reply: memoryview) -> None:
        (topic,) = read_reply(FetchResponse, FETCH_VERSION, reply).responses
        records = topic.partitions[0].records
        if isinstance(records, memoryview):
            for batch in iter_batches(records):
                self.records += read_header(batch).record_count
                self.size += len(batch)


def _produce(
    this: Round, records: bytes, requests: int, config: Mapping[str, object] | None = None
) -> tuple[Cost, int]:
    """The cost, and the number of requests that this round's share of `requests` came to."""
    each = this.scaled(requests // CONNECTIONS)
    requests = each * CONNECTIONS
    with this.topic(CONNECTIONS, config) as topic:
        with this.timed() as cost:
            fill(this, topic, CONNECTIONS, records, each)
        this.expect_stored(topic, CONNECTIONS, requests * read_header(records).record_count)
    return cost, requests


def _produce_bytes(this: Round, records: bytes, requests: int) -> Figures:
    cost, sent = _produce(this, records, requests)
    return cost.of_bytes(sent * len(records))


def _commit(group: str, topic: str, offset: int) -> OffsetCommitRequest:
    position = OffsetCommitRequestPartition(committed_offset=offset)
    return OffsetCommitRequest(
        group_id=group, topics=[OffsetCommitRequestTopic(name=topic, partitions=[position])]
    )


def _wait_for_coordinator(this: Round, group: str, topic: str) -> None:
    with this.broker.connect() as client:
        client.call(FindCoordinatorRequest(key=group), 3)  # creates the offsets topic

        def commits() -> bool:
            reply = client.call(_commit(group, topic, 0), COMMIT_VERSION)
            return not reply.topics[0].partitions[0].error_code

        wait_until(commits, f"the coordinator of {group}")
