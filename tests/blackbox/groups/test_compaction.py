"""However often offsets are committed, a cleaning leaves little to store and to load."""

import os

from harness.segments import map_segments
from harness.waiting import wait_until
from tests.blackbox.groups.members import (
    QUICK_GROUPS,
    Classic,
    codes_in,
    commit_request,
    new_group,
    offsets,
)

PARTITIONS = 4
PIPELINED = 250


def commit_clean_and_reload(start_broker, commits, segment_bytes):
    cleaning = {
        "offsets.topic.num.partitions": 1,
        "offsets.topic.segment.bytes": segment_bytes,
        "log.cleaner.backoff.ms": 50,
        "log.cleaner.min.cleanable.ratio": 0.01,
    }
    broker = start_broker(QUICK_GROUPS | cleaning)
    client = broker.connect()
    topic, group = client.create_topic(PARTITIONS), new_group(client)
    member = Classic(client, group, topic).settle_alone(b"work")
    fields = {"epoch": member.generation, "member_id": member.id, "metadata": "m" * 200}
    for start in range(0, commits, PIPELINED):
        for number in range(start, start + PIPELINED):
            client.send(commit_request(group, {topic: {number % PARTITIONS: number}}, **fields))
        assert not any(any(codes_in(client.receive()).values()) for _ in range(PIPELINED))

    def stored_size():
        return sum(map_segments(os.path.getsize, broker.partition_dir("__consumer_offsets")))

    assert client.end_offset("__consumer_offsets") > commits
    wait_until(lambda: stored_size() < segment_bytes + 10_000, "only the active segment to be left")
    client = member.client = broker.restart(kill=True).connect()
    new_group(client, group)
    newest = range(commits - PARTITIONS, commits)
    assert offsets(client, group) == {(topic, number % PARTITIONS): number for number in newest}
    assert member.sync().assignment == b"work"


def test_commits_are_compacted_away(start_broker):
    commit_clean_and_reload(start_broker, commits=6500, segment_bytes=1 << 20)
