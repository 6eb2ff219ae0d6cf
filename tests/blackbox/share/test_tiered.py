"""A queue whose records are only in a bucket."""

import pytest

from harness.share import QUICK_SHARE_GROUPS, ShareMember, new_share_group
from harness.waiting import wait_until
from tests.broker.bucket.backing_up import TIERED, files_in, flip, settings_for, tier_all

pytestmark = pytest.mark.cordwood_only("Kafka needs a plug-in for tiering")


def test_what_was_locked_before_a_read_failed_is_delivered(start_broker, tmp_path):
    (folder := tmp_path / "bucket").mkdir()
    broker = start_broker(QUICK_SHARE_GROUPS | settings_for(folder.as_uri()))
    client = broker.connect()
    topic, group = client.create_topic(1, TIERED), new_share_group(client)
    for value in (b"sound", b"damaged"):
        client.produce(topic, value)
        tier_all(broker, topic)
    for pack in files_in(folder, "packs"):
        if (position := pack.read_bytes().find(b"damaged")) >= 0:
            flip(pack, position)

    client = broker.restart().connect()
    member = ShareMember(client, group, topic).join()
    assert client.try_fetch(topic, 0, min_bytes=0).records
    wait_until(lambda: client.try_fetch(topic, 1, min_bytes=0).error_code)
    assert member.take() == {0: 1}
