"""Back-off on the kit's clock, and what the commands, the metrics and the kit say of a queue."""

import json
from datetime import timedelta
from urllib.request import urlopen

import pytest
from click.testing import CliRunner

from broker.cli.main import cordwood
from harness.batches import Record, now_ms
from harness.share import ACCEPT, REJECT, RELEASE, ShareMember, configure_group, new_share_group
from harness.waiting import wait_until
from tests.kit.conftest import connect_to

MINUTE = timedelta(minutes=1)
BACKING_OFF = {
    "cordwood.share.retry.backoff.ms": 3_600_000,
    "cordwood.share.retry.backoff.max.ms": 3 * 3_600_000,
}


@pytest.fixture
def queues(kit):
    def run(*arguments, status=0):
        result = CliRunner().invoke(cordwood, ["queues", *arguments, "--admin", kit.admin_url])
        assert result.exit_code == status, result.output
        return json.loads(result.output) if "--json" in arguments else result.output

    return run


def with_dead_letters(client, copy):
    letters = client.create_topic(1, {"errors.deadletterqueue.group.enable": True}, name="dlq.x")
    settings = {"errors.deadletterqueue.copy.record.enable": copy}
    return new_share_group(client, settings | {"errors.deadletterqueue.topic.name": letters})


def test_the_back_off_doubles_up_to_its_limit_while_other_records_flow(kit, client, topic):
    member = ShareMember(client, new_share_group(client, BACKING_OFF), topic).join()
    client.produce(topic, b"failing")
    member.take()
    for attempt, minutes in enumerate([60, 120, 180], 1):
        assert not member.acknowledge((0, 0, RELEASE))
        kit.advance_time((minutes - 5) * MINUTE)
        other = client.produce(topic, b"fine")
        assert member.take() == {other: 1}
        client.send(member.fetch_request((other, other, ACCEPT), max_wait_ms=600_000))
        kit.advance_time(5 * MINUTE)
        assert member.acquired(client.receive()) == {0: attempt + 1}


def test_a_back_off_outlasts_a_crash(kit, client, topic):
    group = new_share_group(client, BACKING_OFF)
    client.produce(topic, b"failing", b"held")
    member = ShareMember(client, group, topic).join()
    member.take()
    assert not member.acknowledge((0, 0, RELEASE))
    kit.kill()
    kit.restart()
    with connect_to(kit) as again:
        member = ShareMember(again, group, topic).join()
        assert member.take() == {1: 1}
        kit.advance_time(60 * MINUTE)
        assert member.take() == {0: 2}


def test_each_record_is_counted_where_it_is(kit, client, topic, queues):
    group = with_dead_letters(client, copy=False)
    configure_group(client, group, BACKING_OFF)
    client.produce(topic, *[Record(None, b"x", timestamp=now_ms() - 3_600_000)] * 10)
    member = ShareMember(client, group, topic).join()
    member.take(max_records=6, share_acquire_mode=1)
    assert not member.acknowledge((0, 2, REJECT, RELEASE, RELEASE))
    wait_until(lambda: queues("describe", group, "--json")["dead"])

    (queue,) = queues("list", "--json")
    counts = {"waiting": 4, "in_flight": 3, "backing_off": 2, "dead": 1}
    assert (counts | {"dead_letters": 1}).items() <= queue.items()
    assert (counts | {"topic": topic, "start_offset": 1}).items() <= queue["partitions"][0].items()
    assert queue["oldest_age_ms"] >= 3_600_000
    assert queues("list").splitlines()[1].split()[:6] == [group, "1", "4", "3", "2", "1"]
    assert "dlq.x has 1 dead letter to redrive." in queues("describe", group)
    assert "no share group 'a/b'" in queues("describe", "a/b", status=1)
    with urlopen(f"{kit.admin_url}/metrics") as response:
        lines = [line for line in response.read().decode().splitlines() if group in line]
    metrics = {line.partition("{")[0]: float(line.split()[-1]) for line in lines}
    assert metrics["cordwood_queue_backing_off"] == 2 and metrics["cordwood_queue_dead_total"] == 1

    kit.wait_until_stable(group, members=1)
    with pytest.raises(TimeoutError, match=r"4 record.s. waiting, 3 in flight and 2 backing off"):
        kit.wait_until_caught_up(group, timeout=0)
    kit.advance_time(60 * MINUTE)
    assert list(member.take()) == [1, 2, 6, 7, 8, 9]
    assert not member.acknowledge((1, 9, ACCEPT))
    kit.wait_until_caught_up(group, timeout=0)


@pytest.mark.parametrize("copy", [True, False])
def test_redrive_sends_each_of_the_groups_letters_back_once(kit, client, topic, queues, copy):
    group = with_dead_letters(client, copy)
    records = [Record(b"%d" % number, b"job", headers=[("trace", b"7")]) for number in range(3)]
    client.produce(topic, *records)
    member = ShareMember(client, group, topic).join()
    member.take()
    assert not member.acknowledge((0, 2, REJECT))
    kit.wait_until_caught_up(group)
    for named_group, named_topic in ((group, "initial"), ("another", topic)):
        facts = {"group": named_group, "topic": named_topic, "partition": "0", "offset": "0"}
        headers = [(f"__dlq.errors.{name}", fact.encode()) for name, fact in facts.items()]
        client.produce("dlq.x", Record(None, b"not to be sent", headers=headers))

    assert queues("redrive", group, "--limit", "1") == "Sent 1 record back.\n"
    assert queues("redrive", group, "--json") == {"sent": 2, "skipped": 1}
    assert queues("redrive", group, "--json") == {"sent": 0, "skipped": 0}
    assert member.take() == {3: 1, 4: 1, 5: 1}
    sent = [(each.key, each.value, list(each.headers)) for each in member.records]
    assert sent == [(each.key, each.value, each.headers) for each in records]
    assert not client.values("initial")


def test_redrive_takes_no_record_of_a_topic_that_was_created_anew(kit, client, topic, queues):
    group = with_dead_letters(client, copy=False)
    client.produce(topic, b"old")
    member = ShareMember(client, group, topic).join()
    member.take()
    assert not member.acknowledge((0, 0, REJECT))
    kit.wait_until_caught_up(group)
    client.delete_topic(topic)
    client.produce(client.create_topic(name=topic), b"at the same offset")
    member.beat()
    assert queues("redrive", group, "--json") == {"sent": 0, "skipped": 1}


@pytest.mark.parametrize("removal", ["erase", "retention"])
def test_a_removed_record_neither_returns_nor_becomes_a_letter(kit, client, removal):
    policy = "compact" if removal == "erase" else "delete"
    topic, group = (
        client.create_topic(1, {"cleanup.policy": policy}),
        with_dead_letters(client, True),
    )
    client.produce(topic, Record(b"secret", b"released"), Record(b"secret", b"rejected"))
    member = ShareMember(client, group, topic).join()
    member.take()
    if removal == "erase":
        kit.erase(topic, b"secret")
    else:
        kit.advance_time(timedelta(days=8))
    assert not member.acknowledge((0, 1, RELEASE, REJECT))
    last = client.produce(topic, Record(b"other", b"v"))
    member.take()
    assert [each.value for each in member.records if each.value] == [b"v"]  # or a tombstone
    assert not member.acknowledge((member.records[0].offset, last, ACCEPT))
    kit.wait_until_caught_up(group)
    assert not client.values("dlq.x")


def test_the_state_is_compacted_to_one_record_for_each_partition(kit, client, topic):
    member = ShareMember(client, new_share_group(client), topic).join()
    for offset in range(20):
        client.produce(topic, b"job")
        member.take()
        assert not member.acknowledge((offset, offset, ACCEPT))
    kit.roll("__share_group_state")
    kit.compact("__share_group_state")
    assert len(kit.records("__share_group_state")) == 1
