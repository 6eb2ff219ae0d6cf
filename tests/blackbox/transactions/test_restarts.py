"""Transactions in every state when the broker is killed, and ids that expire."""

import signal

from broker.coordinators.runtime.machine import Producer
from broker.coordinators.transactions import records
from broker.coordinators.transactions.state import Status, Transaction
from harness.batches import Record, batch, now_ms, patched
from harness.segments import segment_file, stored_batches
from harness.transactions import READ_COMMITTED, Transactor, committed_offset, read_committed
from harness.waiting import wait_until
from protocol.errors import ErrorCode

STATE_TOPIC = "__transaction_state"
ONE_SHARD = {"transaction.state.log.num.partitions": 1}


def visible(client, topic, partition=0):
    return [record.value for record in read_committed(client, topic, partition)]


def store(broker, producer, status, partitions, **fields):
    """Append to a stopped broker's state what it would have written next."""
    now = now_ms()
    fields = {"timeout_ms": producer.timeout_ms, "updated_ms": now, "started_ms": now} | fields
    held = Producer(producer.id, producer.epoch)
    transaction = Transaction(held, status=status, partitions=frozenset(partitions), **fields)
    directory = broker.partition_dir(STATE_TOPIC)
    end = stored_batches(directory)[-1].header.last_offset + 1
    change = records.stored(producer.name, transaction)
    data = batch(Record(change.key, change.value))
    with segment_file(directory, 0).open("ab") as segment:
        segment.write(patched(data, base_offset=end))


def test_every_state_survives_a_kill(start_broker):
    broker = start_broker(ONE_SHARD)
    client = broker.connect()
    topic = client.create_topic(2)
    done, ongoing, zombie = (Transactor(client).init() for _ in range(3))
    done.send(topic, b"kept").commit().send(topic, b"lost").abort()
    ongoing.send(topic, b"before").send_offset("group", topic, 7)
    Transactor(client, zombie.name).init()

    broker.kill()
    for index in broker.partition_dir(topic).glob("*.txnindex"):
        index.unlink()
    client = done.client = ongoing.client = zombie.client = broker.start().connect()

    assert done.describe().transaction_state == "CompleteAbort"
    assert zombie.try_add(topic) == [ErrorCode.PRODUCER_FENCED]
    assert Transactor(client).init().id > zombie.id
    assert visible(client, topic) == [b"kept"]
    assert committed_offset(client, "group", topic, stable=True) is ErrorCode.UNSTABLE_OFFSET_COMMIT
    ongoing.send(topic, b"after").commit()
    assert visible(client, topic) == [b"kept", b"before", b"after"]
    assert committed_offset(client, "group", topic, stable=True) == 7


def test_what_was_decided_or_overdue_at_a_crash_is_completed_unasked(start_broker):
    broker = start_broker(ONE_SHARD)
    client = broker.connect()
    topic = client.create_topic(2)
    both = [(topic, 0), (topic, 1)]
    committing, aborting, overdue = (Transactor(client).init() for _ in range(3))
    for producer in (committing, aborting, overdue):
        for partition in (0, 1):
            producer.send(topic, producer.name.encode(), partition=partition)

    # A killed Kafka loads this state before it leads the partitions, and skips their markers.
    broker.stop(signal.SIGTERM if broker.name == "kafka" else signal.SIGKILL)
    store(broker, committing, Status.PREPARE_COMMIT, both)
    store(broker, aborting, Status.PREPARE_ABORT, both)
    store(broker, overdue, Status.ONGOING, both, started_ms=now_ms() - overdue.timeout_ms)
    client = committing.client = aborting.client = overdue.client = broker.start().connect()

    wait_until(
        lambda: all(client.end_offset(*p, isolation_level=READ_COMMITTED) >= 6 for p in both),
        "three markers in each partition",
    )
    assert [visible(client, *place) for place in both] == [[committing.name.encode()]] * 2
    assert committing.try_end(True) == ErrorCode.NONE
    assert aborting.try_end(True) == ErrorCode.INVALID_TXN_STATE
    assert overdue.try_end(True) == ErrorCode.PRODUCER_FENCED


def test_an_idle_id_expires_and_an_open_one_does_not(start_broker):
    interval = {"transaction.remove.expired.transaction.cleanup.interval.ms": 50}
    broker = start_broker(ONE_SHARD | interval | {"transaction.max.timeout.ms": 700_000})
    client = broker.connect()
    topic = client.create_topic()
    assert Transactor(client, timeout_ms=700_001).try_init() == (
        ErrorCode.INVALID_TRANSACTION_TIMEOUT
    )
    busy, idle = Transactor(client).init().send(topic, b"x"), Transactor(client).init()

    broker.settings["transactional.id.expiration.ms"] = 1
    client = busy.client = idle.client = broker.restart().connect()

    wait_until(lambda: idle.describe().error_code == ErrorCode.TRANSACTIONAL_ID_NOT_FOUND)
    assert idle.try_add(topic) == [ErrorCode.INVALID_PRODUCER_ID_MAPPING]
    assert busy.describe().transaction_state == "Ongoing"
    assert client.fetch_all(STATE_TOPIC)[-1][:2] == (records.tombstone(idle.name).key, None)
