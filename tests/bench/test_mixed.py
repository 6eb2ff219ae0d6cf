"""The mixed traffic is what it claims to be, and a round in which records went astray fails."""

from itertools import pairwise

import pytest

from bench.measure import RecordsLost, Round
from bench.payloads import json_batch
from bench.replay import replay
from bench.workloads.mixed import PARTITIONS, Traffic, large_requests, small_requests
from harness.brokers import Cordwood


@pytest.fixture(scope="module")
def this(tmp_path_factory):
    with Cordwood(tmp_path_factory.mktemp("bench"), {"log.segment.delete.delay.ms": 0}) as broker:
        yield Round(broker, scale=0.01)


def send(this, config=None):
    traffic, replies = Traffic(this.create_topic(PARTITIONS, config)), []
    batches = [json_batch(count, seed=count) for count in range(1, 6)]
    traffic.add_producer(this.broker.connect().new_producer_id(), batches, 3, requests=50)
    replay(this, traffic.scripts, on_reply=lambda reply: replies.append(bytes(reply)))
    return traffic, replies


@pytest.mark.parametrize("workload", [small_requests, large_requests])
def test_the_broker_takes_all_of_it(workload, this):
    assert min(workload(this).values()) > 0


def test_batches_are_idempotent_and_of_many_sizes(this):
    traffic, _ = send(this)
    client = this.broker.connect()
    logs = [client.fetch_batches(traffic.topic, partition) for partition in range(PARTITIONS)]
    assert {len(batch.records) for log in logs for batch in log} == {1, 2, 3, 4, 5}
    for earlier, later in (pair for log in logs for pair in pairwise(log)):
        assert later.header.base_sequence == earlier.header.base_sequence + len(earlier.records)


def test_a_refused_batch_fails_the_round(this):
    traffic, replies = send(this, {"max.message.bytes": 100})
    with pytest.raises(RecordsLost, match="MESSAGE_TOO_LARGE"):
        traffic.check(this, replies)


def test_a_missing_reply_or_a_wrong_count_of_records_fails_the_round(this):
    traffic, replies = send(this)
    traffic.check(this, replies)
    with pytest.raises(RecordsLost, match="acknowledged batches"):
        traffic.check(this, replies[1:])
    traffic.records[3] += 1
    with pytest.raises(RecordsLost, match="records in partition 3"):
        traffic.check(this, replies)
