"""Ready-made Fetch requests, for records that are in the page cache."""

from bench.measure import Figures, Round, expect
from bench.payloads import fetch_frame, produce_frame, random_batch
from bench.replay import read_reply, replay
from harness.client import FETCH_VERSION
from protocol.messages.fetch import FetchResponse
from protocol.records.batch import iter_batches, read_header

PARTITIONS = 12
CONSUMERS = 4
PASSES = 12
KB_RECORDS_IN_256K = 250
BATCHES_PER_FETCH = 4  # of 256 KB, from each partition


def cached_fetches(this: Round) -> Figures:
    """Each consumer reads its three partitions from start to end, several times."""
    step, fetches, tally = KB_RECORDS_IN_256K * BATCHES_PER_FETCH, this.scaled(16), FetchTally()
    with this.topic(PARTITIONS) as topic:
        records = random_batch(KB_RECORDS_IN_256K, 1024)
        fill(this, topic, PARTITIONS, records, fetches * BATCHES_PER_FETCH)
        shares = [range(first, PARTITIONS, CONSUMERS) for first in range(CONSUMERS)]
        scripts = [
            [fetch_frame(topic, share, n * step) for n in range(fetches)] * PASSES
            for share in shares
        ]
        with this.timed() as cost:
            replay(this, scripts, in_flight=1, on_reply=tally.add)
    expect(tally.records, PARTITIONS * fetches * PASSES * step, "records fetched")
    return cost.of_bytes(tally.size)


def fill(this: Round, topic: str, partitions: int, records: bytes, batches: int) -> None:
    """Write the batch to each partition, `batches` times, for a consumer to read."""
    replay(this, [[produce_frame(topic, index, records)] * batches for index in range(partitions)])


class FetchTally:
    """Counts the whole batches in replies to fetches of one topic."""

    def __init__(self) -> None:
        self.records = 0
        self.size = 0

    def add(self, reply: memoryview) -> None:
        (topic,) = read_reply(FetchResponse, FETCH_VERSION, reply).responses
        for partition in topic.partitions:
            if isinstance(partition.records, memoryview):
                for batch in iter_batches(partition.records):
                    self.records += read_header(batch).record_count
                    self.size += len(batch)
