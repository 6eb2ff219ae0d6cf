"""A few faults under the workload that tests/soak runs for much longer."""

from harness.workload import faults


def test_nothing_acknowledged_is_lost_through_a_few_faults(start_cluster):
    rounds = [
        [faults.kill_broker, faults.kill_etcd],
        [faults.isolate_broker],
        [faults.pause_broker],
        [faults.lose_disk],
    ]
    faults.survive_faults(start_cluster(settings=faults.CLUSTER_SETTINGS), lambda dice: rounds)
