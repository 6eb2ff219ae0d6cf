"""Committing, fetching and deleting offsets, inside transactions too."""

import pytest

from harness.client import succeeded, unique_name
from harness.transactions import Transactor, committed_offset
from harness.waiting import wait_until
from protocol.errors import ErrorCode
from protocol.messages.offset_fetch import OffsetFetchRequest, OffsetFetchRequestTopic
from protocol.messages.txn_offset_commit import (
    TxnOffsetCommitRequest,
    TxnOffsetCommitRequestPartition,
    TxnOffsetCommitRequestTopic,
)
from tests.blackbox.groups.members import (
    Classic,
    Consumer,
    codes_in,
    commit,
    commit_request,
    delete,
    delete_offsets,
    describe,
    fetch_reply,
    listed,
    new_group,
    offsets,
)


@pytest.mark.parametrize("version", range(2, 10))
def test_an_offset_comes_back_with_its_metadata(client, group, topic, version):
    assert not commit(client, group, topic, 42, metadata="née", leader_epoch=7, version=version)
    found, missing = fetch_reply(client, group, {topic: [0, 1]}).topics[0].partitions
    assert (found.committed_offset, found.metadata) == (42, "née")
    assert found.committed_leader_epoch == (7 if version >= 6 else -1)
    assert (missing.committed_offset, missing.metadata, missing.error_code) == (-1, "", 0)


@pytest.mark.parametrize("version", range(1, 8))
def test_older_fetches(client, group, topic, version):
    commit(client, group, topic, 5, metadata=None)
    wanted = [OffsetFetchRequestTopic(topic, [0]), OffsetFetchRequestTopic("absent", [3])]
    reply = succeeded(client.call(OffsetFetchRequest(group, wanted), version))
    rows = [(t.name, p.committed_offset, p.metadata) for t in reply.topics for p in t.partitions]
    assert rows == [(topic, 5, ""), ("absent", -1, "")]
    if version >= 2:
        (everything,) = client.call(OffsetFetchRequest(group, None), version).topics
        assert everything == reply.topics[0]


@pytest.mark.parametrize("name", ["", "a group/with\n☃ 😀"])
def test_any_name_can_hold_offsets(client, topic, name):
    group = new_group(client, name and unique_name(name))
    assert not commit(client, group, topic, 1)
    assert offsets(client, group)[topic, 0] == 1
    assert listed(client)[group] == ("classic", "Empty")
    assert describe(client, group).protocol_type == ""


def test_each_partition_of_a_commit_has_its_own_result(client, group, create_topic):
    topic = create_topic(2)
    request = commit_request(group, {topic: {0: 1, 1: 2, 2: 3}, "absent": {0: 4}})
    request.topics[0].partitions[0].committed_metadata = "é" * 4096
    request.topics[0].partitions[1].committed_metadata = "x" * 4097
    assert list(codes_in(client.call(request)).items()) == [
        ((topic, 2), ErrorCode.UNKNOWN_TOPIC_OR_PARTITION),
        ((topic, 0), ErrorCode.NONE),
        ((topic, 1), ErrorCode.OFFSET_METADATA_TOO_LARGE),
        (("absent", 0), ErrorCode.UNKNOWN_TOPIC_OR_PARTITION),
    ]
    assert offsets(client, group) == {(topic, 0): 1}


def test_pipelined_commits_apply_in_order(client, group, topic):
    for offset in range(100):
        client.send(commit_request(group, {topic: {0: offset}}))
    assert all(codes_in(client.receive()) == {(topic, 0): 0} for _ in range(100))
    assert offsets(client, group) == {(topic, 0): 99}


def test_a_generation_needs_a_group(client, group, topic):
    assert commit(client, group, topic, 1, epoch=1, version=8) == ErrorCode.ILLEGAL_GENERATION
    assert commit(client, group, topic, 1, epoch=1, version=9) == ErrorCode.GROUP_ID_NOT_FOUND


@pytest.mark.parametrize("kind", [Classic, Consumer])
def test_a_group_with_members_is_protected(client, group, create_topic, kind):
    read, unread = create_topic(), create_topic()
    commit(client, group, read, 1), commit(client, group, unread, 2)
    member = kind(client, group, read)
    member.settle_alone() if kind is Classic else member.join()

    assert commit(client, group, read, 0) == ErrorCode.UNKNOWN_MEMBER_ID
    assert delete(client, group) == ErrorCode.NON_EMPTY_GROUP
    assert codes_in(delete_offsets(client, group, {read: [0], unread: [0, 1]})) == {
        (read, 0): ErrorCode.GROUP_SUBSCRIBED_TO_TOPIC,
        (unread, 0): ErrorCode.NONE,
        (unread, 1): ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
    }
    assert offsets(client, group) == {(read, 0): 1}

    member.leave()
    wait_until(lambda: listed(client)[group][1] == "Empty")
    assert not commit(client, group, read, 0)
    assert delete(client, group) == ErrorCode.NONE
    assert offsets(client, group) == {} and group not in listed(client)
    assert delete(client, group) == ErrorCode.GROUP_ID_NOT_FOUND
    assert delete_offsets(client, group, {read: [0]}).error_code == ErrorCode.GROUP_ID_NOT_FOUND


def test_offsets_stay_while_members_of_another_kind_may_need_them(client, group, topic):
    Classic(client, group, protocol_type="connect").settle_alone()
    assert delete_offsets(client, group, {topic: [0]}).error_code == ErrorCode.NON_EMPTY_GROUP


def test_offsets_go_with_their_topic(client, group, create_topic):
    doomed, kept = create_topic(), create_topic()
    commit(client, group, doomed, 1), commit(client, group, kept, 2)
    client.delete_topic(doomed)
    wait_until(lambda: offsets(client, group) == {(kept, 0): 2})
    client.create_topic(name=doomed)
    assert committed_offset(client, group, doomed) == -1


def test_offsets_in_a_transaction_count_once_it_commits(client, group, topic):
    commit(client, group, topic, 1)
    producer = Transactor(client).init().send_offset(group, topic, 2)
    assert committed_offset(client, group, topic) == 1
    assert committed_offset(client, group, topic, stable=True) == ErrorCode.UNSTABLE_OFFSET_COMMIT
    producer.abort()
    assert committed_offset(client, group, topic, stable=True) == 1
    producer.send_offset(group, topic, 3).commit()
    assert committed_offset(client, group, topic, stable=True) == 3


def test_the_later_commit_wins_over_the_later_marker(client, group, topic):
    producer = Transactor(client).init().send_offset(group, topic, 1)
    commit(client, group, topic, 2)
    producer.commit()
    assert committed_offset(client, group, topic, stable=True) == 2


def test_deleting_a_group_takes_offsets_that_are_still_in_a_transaction(client, group, topic):
    producer = Transactor(client).init().send_offset(group, topic, 1)
    assert delete(client, group) == ErrorCode.NONE
    producer.commit()
    assert offsets(client, group) == {}


def commit_for(producer, group, topic, version=3, **fields):
    topics = [TxnOffsetCommitRequestTopic(topic, [TxnOffsetCommitRequestPartition(0, 1)])]
    request = TxnOffsetCommitRequest(
        producer.name, group, producer.id, producer.epoch, topics=topics, **fields
    )
    return ErrorCode(codes_in(producer.client.call(request, version))[topic, 0])


def test_only_the_open_transaction_of_the_current_producer_may_commit(client, group, topic):
    producer = Transactor(client).init()
    assert commit_for(producer, group, topic, 3) == ErrorCode.INVALID_TXN_STATE
    assert commit_for(producer, group, topic, 4) == ErrorCode.TRANSACTION_ABORTABLE
    producer.send_offset(group, topic, 5)
    assert commit_for(producer, group, "absent") == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
    Transactor(client, producer.name).init()
    assert commit_for(producer, group, topic) == ErrorCode.INVALID_PRODUCER_EPOCH
    assert committed_offset(client, group, topic, stable=True) == -1


@pytest.mark.parametrize("kind", [Classic, Consumer])
def test_a_transaction_is_fenced_with_the_member_that_it_works_for(client, group, topic, kind):
    member = kind(client, group, topic)
    epoch = member.settle_alone().generation if kind is Classic else member.join().epoch
    producer = Transactor(client).init()
    producer.try_add_offsets(group)

    def code(epoch, member_id):
        fields = {"generation_id_or_member_epoch": epoch, "member_id": member_id}
        return commit_for(producer, group, topic, **fields)

    assert code(epoch, member.id) == code(-1, "") == ErrorCode.NONE
    assert code(epoch + 1, member.id) == ErrorCode.ILLEGAL_GENERATION
    assert code(epoch, "stranger") == ErrorCode.UNKNOWN_MEMBER_ID
