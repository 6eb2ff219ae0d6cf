"""What a share group keeps when its broker is killed."""

from harness.share import (
    ACCEPT,
    QUICK_SHARE_GROUPS,
    REJECT,
    RELEASE,
    ShareMember,
    describe_share_group,
    new_share_group,
)
from harness.transactions import patiently
from harness.waiting import wait_until


def test_finished_records_stay_finished_and_the_rest_return(start_broker):
    broker = start_broker(QUICK_SHARE_GROUPS)
    client = broker.connect()
    topic, group = client.create_topic(), new_share_group(client)
    client.produce(topic, b"held", b"accepted", b"released", b"rejected", b"held too")
    member = ShareMember(client, group, topic).join()
    member.take()
    assert not member.acknowledge((1, 3, ACCEPT, RELEASE, REJECT))

    client = broker.restart(kill=True).connect()
    described = patiently(lambda: describe_share_group(client, group))
    assert [each.member_id for each in described.members] == [member.id]
    successor, seen = ShareMember(client, group, topic).join(), {}
    wait_until(lambda: seen.update(successor.fetch()) or len(seen) >= 3)
    assert seen == {0: 1, 2: 2, 4: 1}
