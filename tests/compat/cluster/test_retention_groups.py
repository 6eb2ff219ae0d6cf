"""Retention follows a group whose coordinator is on another broker."""

from confluent_kafka import Consumer, TopicPartition

from harness.segments import ROLLING, segment_bases, write_segments
from harness.waiting import wait_until

PROMPT = {"log.retention.check.interval.ms": 100, "offsets.topic.num.partitions": 1}


def test_every_replica_keeps_what_the_group_has_not_finished(start_cluster):
    cluster = start_cluster(settings=PROMPT)
    config = ROLLING | {"retention.bytes": 0, "cordwood.retention.groups": "billing"}
    topic = cluster.create_topic([1, 2, 3], config=config)
    with cluster.brokers[1].connect() as client:
        write_segments(client, topic, [[b"order"]] * 4)
    consumer = Consumer({"bootstrap.servers": cluster.bootstrap, "group.id": "billing"})

    def commit_and_wait(offset):
        consumer.commit(offsets=[TopicPartition(topic, 0, offset)], asynchronous=False)
        for broker in (each for each in cluster.brokers.values() if each.running):
            folder = broker.partition_dir(topic)
            wait_until(lambda folder=folder: segment_bases(folder)[0] >= offset)
            assert segment_bases(folder)[0] == offset

    commit_and_wait(1)
    coordinator = cluster.partitions("__consumer_offsets")[0].leader_id
    cluster.brokers[coordinator].kill()
    wait_until(
        lambda: cluster.partitions("__consumer_offsets")[0].leader_id not in (coordinator, -1)
    )
    commit_and_wait(2)
    consumer.close()
