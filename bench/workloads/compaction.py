"""One round of the cleaner over a log that is all dirty."""

import time
from functools import lru_cache
from random import Random

from bench.measure import Figures, Round, expect
from bench.payloads import produce_frame
from bench.replay import replay
from harness.batches import Record, batch, now_ms
from harness.segments import HOUR, ROLLING, read_checkpoint
from harness.waiting import DEADLINE

RECORDS_PER_BATCH = 125
RECORDS_PER_KEY = 10


def compaction(this: Round) -> Figures:
    batches, keys = history(this.scaled(1_000_000 // RECORDS_PER_BATCH), RECORDS_PER_KEY)
    with this.topic(1, ROLLING) as topic, this.broker.connect() as client:
        replay(this, [[produce_frame(topic, 0, each) for each in batches]])
        end = client.produce(topic, Record(b"last", b"rolls the segment"))
        expect(end, len(batches) * RECORDS_PER_BATCH, "records in the log")
        with this.timed(sum(map(len, batches))) as cost:
            client.alter_topic(topic, {"cleanup.policy": "compact"})
            _wait_until_clean(this, topic, end)
        kept = client.fetch_all(topic)[:-1]
    expect(len(kept), keys, "records after compaction")
    expect(len({record.key for record in kept}), keys, "keys after compaction")
    return cost.of_bytes(sum(map(len, batches)))


@lru_cache(maxsize=1)
def history(batches: int, per_key: int) -> tuple[tuple[bytes, ...], int]:
    """Batches of 100-byte records with keys drawn at random, and the number of distinct keys."""
    random, written = Random(0), now_ms() - HOUR
    count = batches * RECORDS_PER_BATCH
    keys = [b"%010d" % random.randrange(count // per_key) for _ in range(count)]
    records = (Record(key, random.randbytes(90), written) for key in keys)
    built = tuple(batch(*(next(records) for _ in range(RECORDS_PER_BATCH))) for _ in range(batches))
    return built, len(set(keys))


def is_clean(this: Round, topic: str, end: int) -> bool:
    checkpoint = this.broker.data_dir / "cleaner-offset-checkpoint"
    return read_checkpoint(checkpoint).get((topic, 0), 0) >= end


def _wait_until_clean(this: Round, topic: str, end: int) -> None:
    """Polls at a steady pace, since the wait is the measurement."""
    deadline = time.monotonic() + DEADLINE
    while not is_clean(this, topic, end):
        if time.monotonic() > deadline:
            raise TimeoutError(f"{this.broker.name} did not compact {topic} in {DEADLINE:g} s")
        time.sleep(0.005)
