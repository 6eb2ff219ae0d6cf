"""A cluster heals a damaged replica from a sound one."""

import shutil

from harness.segments import segment_file
from harness.waiting import wait_until
from tests.broker.admin.api import Api
from tests.broker.damage.rig import flip, unwell

ALL = [1, 2, 3]
VALUES = [b"value %d" % number for number in range(6)]


def filled_topic(cluster, replicas):
    topic = cluster.create_topic(replicas, config={"min.insync.replicas": 1})
    client = cluster.brokers[replicas[0]].connect()
    for number, value in enumerate(VALUES):
        client.produce(topic, value)
        if number % 2:
            cluster.wait_for_agreement(topic, nodes=replicas)
            for node in replicas:
                Api(cluster.brokers[node]).post(f"topics/{topic}/roll")
    return topic


def assert_healed(cluster, topic, node):
    wait_until(lambda: not any(each["topic"] == topic for each in unwell(cluster.brokers[node])))
    cluster.wait_for(topic, in_sync={1, 2, 3})
    cluster.wait_for_agreement(topic)
    leader = cluster.partitions(topic)[0].leader_id
    assert cluster.brokers[leader].connect().values(topic) == VALUES


def test_the_scrub_has_a_sound_replica_lead_and_the_bad_copy_healed(cluster):
    led, followed, alone = (filled_topic(cluster, each) for each in (ALL, [2, 1, 3], [1]))
    broker = cluster.brokers[1]
    for topic in (led, followed, alone):
        flip(segment_file(broker.partition_dir(topic), 2), 70)
    assert len(Api(broker).post("verify")["repaired"]) == 3
    cluster.wait_for(led, leader=2)
    for topic in (led, followed):
        assert_healed(cluster, topic, 1)
    cluster.wait_for(alone, leader=1)
    wait_until(lambda: "--accept-loss" in unwell(broker)[0]["text"])
    assert broker.connect().offsets(alone) == [0, 1, 3, 4, 5]
    Api(broker).post(f"topics/{alone}/accept-loss", partition=0)
    wait_until(lambda: unwell(broker) == [])


def test_files_that_are_gone_are_copied_again_or_else_reported(cluster):
    gapped, emptied, alone = (filled_topic(cluster, each) for each in (ALL, ALL, [1]))
    broker = cluster.brokers[1]
    broker.stop()
    for path in broker.partition_dir(gapped).glob(f"{2:020d}.*"):
        path.unlink()
    for topic in (emptied, alone):
        shutil.rmtree(broker.partition_dir(topic))
    cluster.start(1)
    for topic in (gapped, emptied):
        assert_healed(cluster, topic, 1)
    expected = [("folder_missing", alone), ("leaderless", None)]
    wait_until(lambda: [(each["kind"], each["topic"]) for each in unwell(broker)] == expected)
    Api(broker).post(f"topics/{alone}/accept-loss", partition=0)
    cluster.wait_for(alone, leader=1)
    assert broker.connect().produce(alone, b"next") == len(VALUES)
