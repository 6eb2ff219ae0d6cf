"""What outlives the broker, what expires, and the limits that need a broker of their own."""

from harness.client import succeeded
from harness.transactions import Transactor, committed_offset
from harness.waiting import wait_until
from protocol.errors import ErrorCode
from tests.blackbox.groups.members import (
    QUICK_GROUPS,
    Classic,
    Consumer,
    commit,
    converge,
    delete,
    describe,
    describe_consumers,
    listed,
    new_group,
    offsets,
    settle,
)


def test_groups_carry_on_after_a_crash_without_a_rebalance(start_broker):
    broker = start_broker(QUICK_GROUPS)
    client = broker.connect()
    topic, doomed = client.create_topic(4), client.create_topic()
    groups = classic, modern, deleted, pending = [new_group(client) for _ in range(4)]
    old = settle(*(Classic(broker.connect(), classic, topic, instance=i) for i in ("a", None)))
    new = [Consumer(client, modern, topic).join() for _ in range(2)]
    converge(*new)
    old[0].commit(topic, 1), old[0].commit(doomed, 1), new[0].commit(topic, 2)
    commit(client, deleted, topic, 3), delete(client, deleted)
    producer = Transactor(client).init().send_offset(pending, topic, 4)
    client.delete_topic(doomed)
    wait_until(lambda: (doomed, 0) not in offsets(client, classic))
    assignments = {m.member_id: m.member_assignment for m in describe(client, classic).members}

    client = producer.client = broker.restart(kill=True).connect()
    for member in *old, *new:
        member.client = client
    for group in groups:
        new_group(client, group)
    assert [member.heartbeat() for member in old] == [ErrorCode.NONE] * 2
    assert {m.id: m.sync().assignment for m in old} == assignments
    for member in new:
        reply = succeeded(member.beat())
        assert (reply.member_epoch, reply.assignment) == (3, None)
    assert describe_consumers(client, modern).group_state == "Stable"
    assert offsets(client, classic) == {(topic, 0): 1}
    assert offsets(client, modern) == {(topic, 0): 2}
    assert deleted not in listed(client)
    assert committed_offset(client, pending, topic, stable=True) == ErrorCode.UNSTABLE_OFFSET_COMMIT
    producer.commit()
    assert committed_offset(client, pending, topic, stable=True) == 4


def test_limits_and_expiry(start_broker):
    limits = {
        "group.max.size": 1,
        "group.consumer.max.size": 1,
        "group.consumer.migration.policy": "disabled",
        "group.consumer.session.timeout.ms": 1500,
        "group.consumer.min.session.timeout.ms": 1500,
        "offsets.retention.check.interval.ms": 50,
    }
    client = start_broker(QUICK_GROUPS | limits).connect()
    topic = client.create_topic(2)
    classic, modern, brief, lasting = (new_group(client) for _ in range(4))

    Classic(client, classic, topic).settle_alone()
    assert Classic(client, classic, topic).join(3).error_code == ErrorCode.GROUP_MAX_SIZE_REACHED
    assert Consumer(client, classic, topic).try_join().error_code == ErrorCode.GROUP_ID_NOT_FOUND

    silent = Consumer(client, modern, topic).join()
    refusal = Consumer(client, modern, topic).try_join()
    assert refusal.error_code == ErrorCode.GROUP_MAX_SIZE_REACHED

    commit(client, lasting, topic, 1)
    commit(client, lasting, topic, 1, partition=1, version=4, retention_time_ms=1)
    commit(client, brief, topic, 1, version=4, retention_time_ms=1)
    wait_until(lambda: listed(client).keys() == {classic, lasting}, "empty groups to expire")
    wait_until(lambda: offsets(client, lasting) == {(topic, 0): 1})
    assert silent.beat().error_code == ErrorCode.GROUP_ID_NOT_FOUND
