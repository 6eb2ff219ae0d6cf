"""Real clients against brokers that keep failing. Run with `-s` to see the seed and the counts.

A lone consumer that gets no further may have deadlocked by itself, which librdkafka's `debug`
setting shows as a silent main thread: github.com/confluentinc/librdkafka/issues/5476.
"""

import pytest

from harness.cluster import running_cluster
from harness.workload import faults
from harness.workload.running import BROKER_SETTINGS

pytestmark = pytest.mark.cordwood_only("Kafka takes too long to start for so many restarts")


def assert_cleanup_was_busy(workload):
    counts = {event: workload.count(event) for event in ("segments deleted", "log cleaned")}
    print(counts)
    assert min(counts.values()) > 100


def test_a_single_broker_is_killed_200_times(start_broker):
    assert_cleanup_was_busy(faults.survive_kills(start_broker(BROKER_SETTINGS), 200))


def test_a_cluster_suffers_over_100_faults(start_broker, tmp_path):
    with running_cluster(start_broker, tmp_path, settings=faults.CLUSTER_SETTINGS) as cluster:
        workload = faults.survive_faults(cluster, lambda dice: faults.random_rounds(dice, 110))
        assert_cleanup_was_busy(workload)
