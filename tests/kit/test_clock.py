"""What `advance_time` moves, and what it leaves on real time."""

from datetime import timedelta

import pytest

from cordwood import Broker, BrokerError
from harness.batches import Record, batch, now_ms
from harness.transactions import Transactor, committed_offset
from protocol.errors import ErrorCode
from protocol.messages.describe_producers import DescribeProducersRequest, TopicRequest
from protocol.messages.heartbeat import HeartbeatRequest
from tests.kit.conftest import connect_to
from tests.kit.groups import commit, join

DAY = timedelta(days=1)


def values(kit, topic):
    return [record.value for record in kit.records(topic)]


def test_a_record_ages_only_by_later_moves(kit, client, topic):
    client.produce(topic, b"first")
    kit.advance_time(8 * DAY)
    assert values(kit, topic) == []
    client.produce(topic, b"second", timestamp=(stamp := now_ms()))
    kit.advance_time(DAY)
    assert [(each.value, each.timestamp) for each in client.fetch_all(topic)] == [
        (b"second", stamp)
    ]
    kit.advance_time(6 * DAY - timedelta(hours=1))
    assert values(kit, topic) == [b"second"]
    kit.advance_time(timedelta(hours=2))
    assert values(kit, topic) == []


def test_the_first_goes_alone_when_it_expires_after_the_second_is_written(kit, client, topic):
    client.produce(topic, b"first")
    kit.advance_time(4 * DAY)
    kit.roll(topic)
    client.produce(topic, b"second")
    kit.advance_time(4 * DAY)
    assert values(kit, topic) == [b"second"]


def test_moves_survive_a_crash_and_a_clean_restart():
    with Broker() as kit:
        kit.create_topic("events")
        with connect_to(kit) as client:
            client.produce("events", b"first")
            kit.advance_time(4 * DAY)
            kit.roll("events")
            client.produce("events", b"second")
            commit(client, "readers", "events", 1)
        kit.kill()
        kit.restart()
        kit.advance_time(2 * DAY)
        assert values(kit, "events") == [b"first", b"second"]
        kit.restart()
        kit.advance_time(2 * DAY)
        assert values(kit, "events") == [b"second"]
        with connect_to(kit) as client:
            assert committed_offset(client, "readers", "events") == 1  # it is 4 days old
            kit.advance_time(4 * DAY)
            assert values(kit, "events") == []
            assert committed_offset(client, "readers", "events") == -1


def test_compaction_that_has_become_due_is_done(kit, client):
    config = {"cleanup.policy": "compact", "min.compaction.lag.ms": 86_400_000}
    kit.create_topic("users", config=config)
    client.produce("users", Record(b"k", b"old"), Record(b"k", b"new"))
    kit.roll("users")
    kit.advance_time(DAY / 2)
    assert values(kit, "users") == [b"old", b"new"]
    kit.advance_time(DAY)
    assert values(kit, "users") == [b"new"]


def test_cleanup_on_time_needs_no_command(kit, client):
    config = {"cleanup.policy": "compact", "max.compaction.lag.ms": 86_400_000}
    kit.create_topic("users", config=config | {"cordwood.cleanup.on.time": True})
    client.produce("users", Record(b"k", b"old"), Record(b"k", None), Record(b"other", b"kept"))
    kit.advance_time(2 * DAY)
    assert values(kit, "users") == [None, b"kept"]
    kit.advance_time(2 * DAY)
    assert values(kit, "users") == [b"kept"]


def test_idle_producers_and_transactional_ids_expire(kit, client, topic):
    def producers():
        reply = client.call(DescribeProducersRequest([TopicRequest(topic, [0])]))
        return reply.topics[0].partitions[0].active_producers

    transactor = Transactor(client).init().send(topic, b"value").commit()
    assert producers()
    kit.advance_time(2 * DAY)
    assert not producers() and not transactor.describe().error_code
    kit.advance_time(6 * DAY)
    assert transactor.describe().error_code == ErrorCode.TRANSACTIONAL_ID_NOT_FOUND


def test_sessions_transactions_and_validation_stay_on_real_time(kit, client):
    hour = 3_600_000
    limits = {"message.timestamp.before.max.ms": hour, "message.timestamp.after.max.ms": hour}
    kit.create_topic("strict", config=limits | {"retention.ms": -1})
    member = join(client, "readers")
    transactor = Transactor(client).init().send("strict", b"open")

    kit.advance_time(30 * DAY)

    beat = HeartbeatRequest("readers", member.generation_id, member.member_id)
    assert not client.call(beat).error_code
    transactor.commit()
    client.produce("strict", b"now")
    moved = client.try_produce("strict", batch(b"moved", timestamp=now_ms() + 30 * 24 * hour))
    assert moved.error_code == ErrorCode.INVALID_TIMESTAMP
    assert values(kit, "strict") == [b"open", b"now"]


@pytest.mark.parametrize("duration", [-DAY, timedelta.max])
def test_impossible_moves_are_refused(kit, duration):
    with pytest.raises(BrokerError, match=r"advance_ms|1000 years"):
        kit.advance_time(duration)
