"""Acquiring and acknowledging records."""

import pytest

from harness.batches import Record, now_ms
from harness.client import succeeded, unique_name
from harness.quotas import set_quota
from harness.share import (
    ACCEPT,
    REJECT,
    RELEASE,
    RENEW,
    ShareMember,
    configure_group,
    share_offsets,
    wait_for_lag,
)
from harness.transactions import Transactor
from harness.waiting import wait_until
from protocol.errors import ErrorCode
from protocol.messages.share_fetch import FetchPartition, FetchTopic

OK = ErrorCode.NONE
EXACTLY = {"share_acquire_mode": 1}


def first_time(*offsets):
    return dict.fromkeys(offsets, 1)


def test_a_record_goes_to_one_member_and_is_done_when_accepted(client, group, topic, join):
    client.produce(topic, b"a", b"b")
    client.produce(topic, b"c")
    one, other = join(), join()
    assert one.take(max_records=1) == first_time(0, 1)  # a batch is not split
    assert [record.value for record in one.records] == [b"a", b"b"]
    assert other.take() == first_time(2)
    assert other.fetch((2, 2, ACCEPT)) == {}
    assert share_offsets(client, group) == {(topic, 0): (0, 2)}
    assert one.acknowledge((0, 1, ACCEPT)) == OK
    wait_for_lag(client, group)


def test_a_member_can_ask_for_an_exact_number(client, topic, join):
    client.produce(topic, b"a", b"b", b"c")
    member = join()
    assert member.take(max_records=2, **EXACTLY) == first_time(0, 1)
    assert member.take(max_records=2, **EXACTLY) == first_time(2)


@pytest.mark.cordwood_only("Kafka can leave a fetch waiting although a record has been released")
def test_a_waiting_fetch_gets_what_is_written_or_released(client, topic, join):
    one, other = join(), join()
    assert one.fetch() == {}
    one.client.send(one.fetch_request(max_wait_ms=600_000))
    client.produce(topic, b"a")
    assert one.acquired(one.client.receive()) == {0: 1}
    other.client.send(other.fetch_request(max_wait_ms=600_000))
    assert one.acknowledge((0, 0, RELEASE)) == OK
    assert other.acquired(other.client.receive()) == {0: 2}


def test_only_released_records_return_and_only_until_their_limit(client, group, topic, join):
    configure_group(client, group, {"share.delivery.count.limit": 3})
    client.produce(topic, b"a", b"b", b"c")
    member = join()
    member.take()
    assert member.acknowledge((0, 2, ACCEPT, RELEASE, REJECT)) == OK
    for count in (2, 3):
        assert member.take() == {1: count}
        assert member.acknowledge((1, 1, RELEASE)) == OK
    assert member.fetch() == {}
    wait_for_lag(client, group)


def test_the_last_attempt_is_made_alone(client, group, topic, join):
    configure_group(client, group, {"share.delivery.count.limit": 3})
    client.produce(topic, b"a", b"b")
    member = join()
    for count in (1, 2):
        assert member.take() == {0: count, 1: count}
        assert member.acknowledge((0, 1, RELEASE)) == OK
    assert [member.take(), member.take()] == [{0: 3}, {1: 3}]


def test_a_lock_ends_unless_it_is_renewed(client, group, topic, join):
    configure_group(client, group, {"share.record.lock.duration.ms": 2000})
    client.produce(topic, b"kept", b"dropped")
    slow, other = join(), join()
    assert slow.take() == first_time(0, 1)

    def taken_over():
        assert slow.acknowledge((0, 0, RENEW)) == OK
        return other.fetch()

    assert wait_until(taken_over) == {1: 2}
    assert slow.acknowledge((1, 1, ACCEPT)) == ErrorCode.INVALID_RECORD_STATE
    assert slow.acknowledge((0, 0, ACCEPT)) == OK


def test_renewing_can_be_forbidden(client, group, topic, join):
    configure_group(client, group, {"share.renew.acknowledge.enable": False})
    client.produce(topic, b"a")
    (member := join()).take()
    assert member.acknowledge((0, 0, RENEW)) == ErrorCode.INVALID_RECORD_STATE


@pytest.mark.parametrize("end", [ShareMember.leave, lambda member: member.client.close()])
def test_the_end_of_a_session_releases_its_records(client, group, topic, join, end):
    configure_group(client, group, {"share.record.lock.duration.ms": 600_000})
    client.produce(topic, b"a")
    one, other = join(), join()
    one.take()
    end(one)
    assert other.take() == {0: 2}


@pytest.mark.parametrize(
    ("batches", "code"),
    [
        ([(1, 0, ACCEPT)], ErrorCode.INVALID_REQUEST),
        ([(0, 1, ACCEPT), (0, 0, ACCEPT)], ErrorCode.INVALID_REQUEST),
        ([(0, 1)], ErrorCode.INVALID_REQUEST),
        ([(0, 0, ACCEPT, ACCEPT)], ErrorCode.INVALID_REQUEST),
        ([(0, 1, 5)], ErrorCode.INVALID_REQUEST),
        ([(0, 0, ACCEPT), (9, 2**62, ACCEPT)], ErrorCode.INVALID_REQUEST),
        ([(0, 0, ACCEPT), (2, 2, ACCEPT)], ErrorCode.INVALID_RECORD_STATE),
    ],
)
def test_a_bad_acknowledgement_changes_nothing(client, topic, join, batches, code):
    client.produce(topic, b"a", b"b")
    client.produce(topic, b"another member's")
    member, other = join(), join()
    assert [member.take(max_records=1), other.take()] == [first_time(0, 1), first_time(2)]
    assert member.acknowledge(*batches) == code
    assert member.acknowledge((0, 1, RELEASE)) == OK
    assert member.take() == {0: 2, 1: 2}


def test_a_session_counts_its_requests(client, topic, join):
    member = join()
    assert member.try_acknowledge().error_code == ErrorCode.INVALID_SHARE_SESSION_EPOCH
    assert member.try_acknowledge().error_code == ErrorCode.SHARE_SESSION_NOT_FOUND
    member.session_epoch = 0
    early = member.client.call(member.fetch_request((0, 0, ACCEPT)))
    assert early.error_code == ErrorCode.INVALID_REQUEST
    member.session_epoch = 0
    member.fetch()
    client.produce(topic, b"a")
    assert member.take(topics=[]) == {0: 1}  # the session remembers the partition
    member.session_epoch += 1
    assert member.try_acknowledge().error_code == ErrorCode.INVALID_SHARE_SESSION_EPOCH


@pytest.mark.cordwood_only("Kafka's sessions have no such bound")
@pytest.mark.parametrize("renews", [False, True])
def test_a_session_cannot_collect_unknown_partitions_without_end(join, renews):
    (member := join()).fetch()
    unknown = [FetchTopic(bytes(range(16)), [FetchPartition(index) for index in range(10_001)])]
    nothing = dict.fromkeys(("max_wait_ms", "min_bytes", "max_bytes", "max_records"), 0)
    member.client.call(member.fetch_request(topics=unknown, is_renew_ack=renews, **nothing))
    assert member.try_acknowledge().error_code == ErrorCode.SHARE_SESSION_NOT_FOUND


def test_no_more_records_are_out_than_the_group_allows(client, group, topic, join):
    configure_group(client, group, {"share.partition.max.record.locks": 100})
    for _ in range(3):
        client.produce(topic, *[b"x"] * 50)
    member = join()
    assert member.take() == first_time(*range(100))
    assert member.fetch() == {}
    assert member.acknowledge((0, 49, ACCEPT)) == OK
    assert member.take() == first_time(*range(100, 150))


@pytest.mark.cordwood_only("in Kafka the limit is on the distance from the oldest open record")
def test_one_slow_record_holds_back_no_others(client, group, topic, join):
    configure_group(client, group, {"share.partition.max.record.locks": 100})
    client.produce(topic, *[b"x"] * 150)
    member = join()
    assert member.take() == first_time(*range(100))
    assert member.fetch((1, 99, ACCEPT)) == first_time(*range(100, 150))


@pytest.mark.parametrize(("reset", "expected"), [("latest", [2]), ("by_duration:PT1H30M", [1, 2])])
def test_a_new_group_starts_where_its_setting_says(client, group, topic, join, reset, expected):
    configure_group(client, group, {"share.auto.offset.reset": reset})
    for hours in (2, 1):
        client.produce(topic, Record(None, b"x", timestamp=now_ms() - hours * 3_600_000))
    member = join()
    seen = member.fetch(max_wait_ms=500)
    client.produce(topic, b"new")
    assert list(seen | member.take()) == expected


@pytest.mark.parametrize(
    ("level", "expected"),
    [("read_committed", [b"kept"]), ("read_uncommitted", [b"aborted", b"kept", b"open"])],
)
def test_the_isolation_level_decides_what_transactions_show(
    client, group, topic, join, level, expected
):
    configure_group(client, group, {"share.isolation.level": level})
    producer = Transactor(client).init()
    producer.send(topic, b"aborted").abort().send(topic, b"kept").commit().send(topic, b"open")
    member = join()
    member.take()
    assert [record.value for record in member.records] == expected
    assert member.fetch() == {}


def test_deleted_records_are_not_delivered_again(client, group, topic, join):
    for value in (b"a", b"b", b"c"):
        client.produce(topic, value)
    member = join()
    member.take()
    succeeded(client.try_delete_records(topic, 2))
    assert member.acknowledge((0, 2, RELEASE)) == OK
    assert member.take() == {2: 2}
    assert member.acknowledge((2, 2, ACCEPT)) == OK
    wait_for_lag(client, group)


def test_records_that_compaction_takes_in_flight_are_done_with(client, create_topic, group, join):
    config = {"cleanup.policy": "compact", "segment.ms": 1, "min.cleanable.dirty.ratio": 0}
    topic = create_topic(config=config)
    client.produce(topic, Record(b"k", b"old", timestamp=now_ms() - 2000))
    member = join(topic)
    assert member.take() == {0: 1}
    client.produce(topic, Record(b"k", b"new", timestamp=now_ms() - 1000))
    client.produce(topic, Record(b"other", b"rolls the segment"))
    wait_until(lambda: client.offsets(topic) == [1, 2], "compaction")
    assert member.acknowledge((0, 0, RELEASE)) == OK
    seen = {}
    wait_until(lambda: seen.update(member.fetch()) or seen == first_time(1, 2))
    assert member.acknowledge((1, 2, ACCEPT)) == OK
    wait_for_lag(client, group)


def test_a_topic_that_is_created_anew_is_read_from_its_start(client, topic, join):
    client.produce(topic, b"old", b"older")
    before = join()
    before.take()
    assert before.acknowledge((0, 0, ACCEPT)) == OK
    client.delete_topic(topic)
    client.create_topic(name=topic)
    client.produce(topic, b"new")
    assert before.acknowledge((1, 1, ACCEPT)) == ErrorCode.UNKNOWN_TOPIC_ID
    assert join().take() == {0: 1}


def test_a_member_is_held_to_its_consumer_quota(client, topic, join):
    member = join()
    member.client.client_id = unique_name("slow")
    set_quota(client, {"client-id": member.client.client_id}, consumer_byte_rate=1000)
    client.produce(topic, bytes(100_000))
    wait_until(lambda: member.client.call(member.fetch_request()).throttle_time_ms, "a throttle")
