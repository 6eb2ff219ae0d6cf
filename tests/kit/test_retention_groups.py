"""Retention that follows consumer groups, and the count of what it deletes unread."""

import json
import re
from datetime import timedelta
from urllib.request import Request, urlopen

import pytest

from cordwood import Broker
from harness.brokers import log_entries
from harness.share import ACCEPT, RELEASE, ShareMember, new_share_group
from harness.transactions import Transactor, committed_offset
from protocol.messages.offset_commit import (
    OffsetCommitRequest,
    OffsetCommitRequestPartition,
    OffsetCommitRequestTopic,
)
from tests.kit.conftest import connect_to
from tests.kit.groups import commit, join

HOUR, DAY = timedelta(hours=1), timedelta(days=1)
GROUPS = {"cordwood.retention.groups": "billing,audit"}
SOON = GROUPS | {"cordwood.retention.consumed.ms": 7_200_000}


def fill(kit, client, config):
    """Three closed segments of two records each."""
    kit.create_topic("orders", config=config)
    for _ in range(3):
        client.produce("orders", b"order", b"order")
        kit.roll("orders")


def commit_both(client, billing, audit):
    commit(client, "billing", "orders", billing)
    commit(client, "audit", "orders", audit)


def commit_as_member(client, group, offset):
    member = join(client, group)
    topics = [OffsetCommitRequestTopic("orders", [OffsetCommitRequestPartition(0, offset)])]
    request = OffsetCommitRequest(group, member.generation_id, member.member_id, topics=topics)
    assert not client.call(request, 8).topics[0].partitions[0].error_code


def ask(kit, path, body=None):
    data = body and json.dumps(body).encode()
    with urlopen(
        Request(kit.admin_url + path, data, {"Content-Type": "application/json"})
    ) as reply:
        return reply.read().decode()


def explained(kit, **what_if):
    answer = json.loads(ask(kit, "/api/v1/topics/orders/explain", {"what_if": what_if}))
    return answer["partitions"][0]["segments"]


def metric(kit, name):
    found = re.findall(rf"^cordwood_{name}({{.*}}) (.*)$", ask(kit, "/metrics"), re.MULTILINE)
    return {labels: float(value) for labels, value in found}


@pytest.mark.parametrize("limit", [{}, {"retention.ms": -1, "retention.bytes": 0}])
def test_no_limit_takes_what_a_group_has_not_finished(kit, client, limit):
    fill(kit, client, GROUPS | limit)
    commit(client, "billing", "orders", 6)
    kit.advance_time(30 * DAY)
    assert client.start_offset("orders") == 0  # audit has not committed
    assert committed_offset(client, "billing", "orders") == 6  # which has not expired
    for audit, start in ((1, 0), (3, 2), (6, 6)):
        commit(client, "audit", "orders", audit)
        kit.advance_time(HOUR)
        assert client.start_offset("orders") == start


def test_a_share_group_holds_what_it_has_not_accepted(kit, client):
    group = new_share_group(client)
    fill(kit, client, {"cordwood.retention.groups": group})
    member = ShareMember(client, group, "orders").join()
    kit.advance_time(8 * DAY)
    assert list(member.take()) == list(range(6))
    assert not member.acknowledge((0, 2, ACCEPT), (3, 3, RELEASE), (4, 5, ACCEPT))
    kit.advance_time(HOUR)
    assert client.start_offset("orders") == 2
    assert member.take() == {3: 2}
    assert not member.acknowledge((3, 3, ACCEPT))
    kit.advance_time(HOUR)
    assert client.start_offset("orders") == 6


def test_offsets_on_other_topics_still_expire(kit, client, topic):
    fill(kit, client, GROUPS)
    commit(client, "billing", topic, 0)
    commit(client, "others", "orders", 1)
    kit.advance_time(8 * DAY)
    assert committed_offset(client, "billing", topic) == -1
    assert committed_offset(client, "others", "orders") == -1


def test_a_deadline_inside_a_segment_stops_at_the_slowest_group(kit, client):
    fill(kit, client, GROUPS | {"cordwood.cleanup.on.time": True})
    commit_both(client, 6, 2)
    kit.advance_time(8 * DAY)
    assert client.start_offset("orders") == 2


def test_the_disk_budget_takes_only_what_is_finished():
    with Broker({"cordwood.disk.budget.bytes": 1}) as kit, connect_to(kit) as client:
        fill(kit, client, GROUPS)
        commit_both(client, 4, 3)
        kit.advance_time(HOUR)
        assert client.start_offset("orders") == 2


def test_a_segment_goes_that_long_after_all_have_passed_it(kit, client):
    fill(kit, client, SOON)
    commit_both(client, 6, 2)
    kit.advance_time(1.5 * HOUR)
    assert client.start_offset("orders") == 0
    commit_both(client, 6, 6)
    kit.advance_time(HOUR)
    assert client.start_offset("orders") == 2
    kit.advance_time(1.5 * HOUR)
    assert client.start_offset("orders") == 6


def test_going_back_starts_the_wait_again(kit, client):
    fill(kit, client, SOON)
    for audit in (6, 2, 6):
        commit_both(client, 6, audit)
        kit.advance_time(0.75 * HOUR)
    assert client.start_offset("orders") == 2


def test_a_restart_does_not_start_the_wait_again():
    with Broker() as kit:
        with connect_to(kit) as client:
            fill(kit, client, SOON)
            commit_both(client, 4, 4)
        kit.advance_time(1.5 * HOUR)
        kit.restart()
        kit.advance_time(HOUR)
        assert [record.offset for record in kit.records("orders")] == [4, 5]


def test_without_groups_nothing_counts_as_consumed(kit, client):
    fill(kit, client, {"cordwood.retention.consumed.ms": 0})
    kit.advance_time(HOUR)
    assert client.start_offset("orders") == 0


def test_explain_and_a_metric_say_who_holds_what(kit, client):
    fill(kit, client, GROUPS)
    commit(client, "billing", "orders", 3)
    kit.advance_time(8 * DAY)
    segments = explained(kit)[:3]
    assert [each["held_by"] for each in segments] == [["audit"]] + [["billing", "audit"]] * 2
    assert {each["retention"]["code"] for each in segments} == {"group"}
    assert segments[1]["retention"]["text"].startswith(
        "held by group billing, which is at offset 3, and by group audit, which has committed "
        "nothing here; retention.ms would have taken it"
    )
    held = metric(kit, "retention_held_bytes")
    assert held == {'{partition="0",topic="orders"}': sum(each["size"] for each in segments)}


def test_what_if_supposes_other_groups_and_changes_nothing(kit, client):
    fill(kit, client, {})
    commit_both(client, 4, 2)
    for consumed_ms, first in ((0, "consumed"), (60_000, "just-consumed")):
        segments = explained(kit, **GROUPS, **{"cordwood.retention.consumed.ms": consumed_ms})
        assert [each["retention"]["code"] for each in segments[:3]] == [first, "group", "group"]
    kit.advance_time(HOUR)
    assert client.start_offset("orders") == 0


def test_records_that_an_active_group_missed_are_counted_and_logged(kit, client):
    fill(kit, client, {})
    Transactor(client).init().send("orders", b"order").commit()  # its marker is no record
    for group, offset in (("slow", 1), ("quick", 7)):
        commit_as_member(client, group, offset)
    commit(client, "gone", "orders", 0)
    kit.advance_time(8 * DAY)
    assert client.start_offset("orders") == 8
    assert metric(kit, "unread_records_deleted_total") == {'{group="slow",topic="orders"}': 6}
    entries = log_entries(kit.log_path.read_text())
    last = [each for each in entries if each["event"] == "unread records deleted"][-1]
    assert (last["group"], last["records"], last["first_offset"]) == ("slow", 6, 1)
