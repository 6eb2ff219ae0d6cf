"""A follower's journal."""

import pytest

from harness.batches import batch
from harness.client import succeeded
from tests.storage.rig import files_under


@pytest.mark.long
def test_replay_does_not_bring_back_what_a_follower_cut_off(cluster):
    topic, deposed = cluster.create_topic([1, 2, 3]), cluster.brokers[1]
    client = deposed.connect()
    client.produce(topic, b"committed")
    cluster.isolate(1)
    succeeded(client.try_produce(topic, batch(b"only the old leader has this"), acks=1))
    assert any(b"only the old" in path.read_bytes() for path in deposed.data_dir.glob("*.journal"))
    cluster.wait_for(topic, seen_by=2, leader=2)
    cluster.brokers[2].connect().produce(topic, b"new")
    cluster.links.heal()
    cluster.wait_for_agreement(topic)

    deposed.kill()
    assert not any(b"only the old" in data for data in files_under(deposed.data_dir).values())
    cluster.start()
    assert cluster.stored(1, topic) == cluster.stored(2, topic)
