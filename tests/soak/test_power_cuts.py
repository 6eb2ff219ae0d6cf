"""The fault tests' clients and checks, against brokers whose disks lose power."""

import pytest

from harness.cluster import running_cluster
from harness.power import cut_power, starter_on_images
from harness.workload import faults
from harness.workload.running import BROKER_SETTINGS

pytestmark = pytest.mark.cordwood_only("Kafka does not sync before it acknowledges")


@pytest.fixture
def start(broker_starter):
    with starter_on_images(broker_starter) as start:
        yield start


def test_a_single_broker_loses_power_50_times(start):
    workload = faults.survive_kills(start(BROKER_SETTINGS), 50, cut_power)
    assert workload.count("segments deleted") and workload.count("log cleaned")
    assert not workload.count("quarantined damaged bytes") + workload.count("damaged journal")


def test_three_brokers_lose_power_together_5_times(start, tmp_path):
    with running_cluster(start, tmp_path, settings=faults.CLUSTER_SETTINGS) as cluster:
        faults.survive_faults(cluster, lambda dice: [[faults.cut_all_power]] * 5)
