"""confluent-kafka's producers and consumers, each on a thread, noting what they are told."""

import random
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from itertools import count

from confluent_kafka import (
    AcknowledgeType,
    Consumer,
    KafkaError,
    KafkaException,
    Producer,
    ShareConsumer,
    TopicPartition,
)

from harness.waiting import DEADLINE, wait_until
from harness.workload.history import (
    COMPACTED,
    COPIES,
    EXPIRING,
    KEPT,
    Delivery,
    Entry,
    Outcome,
    Place,
    Stretch,
    Write,
    value_of,
)

PARTITIONS = 3
PAUSE_SECONDS = 0.2  # between a writer's bursts: the faults need the CPU more
MAX_UNACKNOWLEDGED = 100
PATIENCE_SECONDS = 10  # for a step of a transaction
MAX_TAKEN = 300  # by a consumer at once, so that a backlog is worked off in steps that succeed
SMALL_BATCHES = {"batch.num.messages": 3}  # so that several are in flight
# Clients come back soon, and give up on a frozen broker soon.
EAGER = {
    "reconnect.backoff.ms": 20,
    "reconnect.backoff.max.ms": 200,
    "retry.backoff.ms": 50,
    "retry.backoff.max.ms": 200,
    "topic.metadata.refresh.interval.ms": 2000,
    "socket.timeout.ms": 8000,
    "log_level": 0,
}
PRODUCING = {"enable.idempotence": True, "request.timeout.ms": 3000}
CONSUMING = {
    "isolation.level": "read_committed",
    "auto.offset.reset": "earliest",
    "enable.auto.commit": False,
    "check.crcs": True,
    "fetch.wait.max.ms": 200,
    "fetch.error.backoff.ms": 100,
}
CLASSIC = {"session.timeout.ms": 6000, "heartbeat.interval.ms": 500}


def _impatiently(call, *arguments):
    """For a call that can ignore its timeout: github.com/confluentinc/librdkafka/issues/5456."""
    outcome = Future()

    def run():
        try:
            outcome.set_result(call(*arguments, PATIENCE_SECONDS))
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    try:
        outcome.result(PATIENCE_SECONDS + 1)
    except TimeoutError:
        raise KafkaException(KafkaError(KafkaError._TIMED_OUT)) from None


class Actor(threading.Thread):
    """Repeats `step` until it is told to stop. `progress` counts the steps that got through."""

    def __init__(self, name, bootstrap, history, seed):
        super().__init__(name=name, daemon=True)
        self.history = history
        self.dice = random.Random(f"{seed}/{name}")
        self.config = EAGER | {"bootstrap.servers": bootstrap, "client.id": name}
        self.stopping = threading.Event()
        self.progress = 0
        self.setbacks = []  # errors that a client may be given, and recovers from
        self.failure = None

    def run(self):
        try:
            self.open()
            try:
                while not self.stopping.is_set():
                    self.step()
            finally:
                self.close()
        except BaseException as error:
            self.failure = error


class Writer(Actor):
    """An idempotent producer that never gives up on a record."""

    def open(self):
        self.numbers = count()
        config = self.config | PRODUCING | SMALL_BATCHES | {"message.timeout.ms": 0}
        if "," in config["bootstrap.servers"]:
            # When a leader refuses one request and takes up the next, librdkafka bumps its epoch
            # and sends other partitions' batches twice, to Apache Kafka too:
            # github.com/confluentinc/librdkafka/issues/4953
            config["max.in.flight.requests.per.connection"] = 1
        self.producer = Producer(config)

    def step(self):
        if len(self.producer) < MAX_UNACKNOWLEDGED:
            self.send_some()
        self.stopping.wait(PAUSE_SECONDS)
        self.producer.poll(0)

    def close(self):
        assert not self.producer.flush(DEADLINE), "some records were never acknowledged"

    def draw_writes(self, transaction):
        dice, writes = self.dice, []
        for _ in range(dice.randint(1, 8)):
            number, topic = next(self.numbers), dice.choice((KEPT, KEPT, EXPIRING, COMPACTED))
            # Keys fall out of use, so that a lost version is not soon covered by a newer one.
            key = number // 100 + dice.randrange(5)
            place = Place(topic, key % PARTITIONS)
            tombstone = topic == COMPACTED and dice.random() < 0.2
            write = Write(self.name, number, place, f"{self.name}-{key}".encode(), tombstone)
            write.transaction = transaction
            self.history.writes.append(write)
            writes.append(write)
        return writes

    def send_some(self, transaction=None):
        writes = self.draw_writes(transaction)
        for write in writes:
            self.producer.produce(
                write.place.topic,
                None if write.tombstone else value_of(write.id),
                write.key,
                write.place.partition,
                on_delivery=partial(self.delivered, write),
                headers={"id": write.id},
            )
        return writes

    def delivered(self, write, error, message):
        assert not error, f"{write} was refused: {error}"
        write.offset, write.outcome = message.offset(), Outcome.PROMISED
        self.progress += 1


class Transactions:
    """A transactional producer, which is replaced when it cannot go on."""

    def __init__(self, actor):
        self._actor = actor
        self._start()

    def _start(self):
        ours = {"transactional.id": self._actor.name, "transaction.timeout.ms": 60_000}
        self.producer = Producer(self._actor.config | PRODUCING | ours)
        wait_until(self._initialize, "a producer id", timeout=3 * DEADLINE)

    def _initialize(self):
        try:
            self.producer.init_transactions(PATIENCE_SECONDS)
        except KafkaException as error:
            if not error.args[0].retriable():
                raise
            return False
        return True

    def run(self, fill):
        """`fill(producer)` says whether to commit. Returns whether it is known to be committed."""
        try:
            self.producer.begin_transaction()
            if fill(self.producer):
                self.producer.commit_transaction(PATIENCE_SECONDS)
                return True
            if self.producer.flush(PATIENCE_SECONDS):  # so that there is something to hide
                raise KafkaException(KafkaError(KafkaError._TIMED_OUT))
            self.producer.abort_transaction(PATIENCE_SECONDS)
        except (KafkaException, SystemError) as error:  # the second wraps one met in a callback
            self._actor.setbacks.append((error.__cause__ or error).args[0].name())
            # After an abort, librdkafka would reuse the sequences of records that were in doubt.
            self._start()
        return False


class TransactionalWriter(Writer):
    def open(self):
        self.numbers, self.serials = count(), count()
        self.transactions = Transactions(self)

    def step(self):
        commit, writes = self.dice.random() < 0.7, []

        def fill(producer):
            self.producer = producer
            writes.extend(self.send_some(next(self.serials)))
            for write in writes:
                write.outcome = Outcome.UNKNOWN if commit else Outcome.ABORTED
            self.stopping.wait(PAUSE_SECONDS)
            return commit

        if self.transactions.run(fill):
            for write in writes:
                write.outcome = Outcome.PROMISED
            self.progress += 1

    def close(self):
        pass

    def delivered(self, write, error, message):
        if not error:
            write.offset = message.offset()


class Member(Actor):
    """A member of a group. `taken` is what it has read and not yet dealt with."""

    def join(self, topics):
        self.topics, self.taken = topics, []
        self.consumer = Consumer(self.config | CONSUMING)
        self.subscribe()

    def subscribe(self):
        self.consumer.subscribe(self.topics, on_assign=self.assigned, on_revoke=self.revoked)

    def assigned(self, consumer, partitions):
        pass

    def revoked(self, consumer, partitions):
        self.taken.clear()

    def take(self):
        """Yields what has arrived, one at a time because a rebalance may come between any two."""
        self.stopping.wait(PAUSE_SECONDS)
        self.taken.clear()
        while len(self.taken) < MAX_TAKEN and (message := self.consumer.poll(0)) is not None:
            if error := message.error():
                assert error.code() != KafkaError._BAD_MSG and not error.fatal(), error
                self.setbacks.append(error.name())
                # librdkafka does not ask again for committed offsets that it failed to get.
                self.consumer.unsubscribe()
                self.subscribe()
            else:
                self.taken.append(message)
                yield message

    def positions(self):
        reached = {(each.topic(), each.partition()): each.offset() + 1 for each in self.taken}
        return [TopicPartition(*place, offset) for place, offset in reached.items()]

    def close(self):
        self.consumer.close()


class Reader(Member):
    """Reads every topic, and commits as it goes."""

    def __init__(self, name, *arguments, protocol, committed):
        """Each protocol has a group. `committed` has that group's acknowledged offsets."""
        super().__init__(name, *arguments)
        self.group, self.committed = protocol, committed
        self.config |= {"group.id": self.group, "group.protocol": protocol}
        self.config |= CLASSIC if protocol == "classic" else {}
        self.stretches = {}

    def open(self):
        self.join([KEPT, EXPIRING, COMPACTED, COPIES])

    def assigned(self, consumer, partitions):
        for place in (Place(each.topic, each.partition) for each in partitions):
            self.stretches[place] = Stretch(self.group, place, self.committed.get(place, 0))
            self.history.stretches.append(self.stretches[place])

    def step(self):
        for message in self.take():
            self.stretches[message.topic(), message.partition()].entries.append(entry_of(message))
        if self.taken:
            with suppress(KafkaException):  # a rebalance, or no coordinator
                for each in self.consumer.commit(offsets=self.positions(), asynchronous=False):
                    if not each.error:
                        self.committed[Place(each.topic, each.partition)] = each.offset
                        self.progress += 1


class Copier(Member):
    """Copies KEPT to COPIES exactly once. After an abort it asks the group where to go on."""

    def open(self):
        self.transactions = Transactions(self)
        self.config |= CLASSIC | {"group.id": self.name}
        self.join([KEPT])

    def step(self):
        if not (list(self.take()) and self.taken):
            return
        if self.transactions.run(self.copy):
            self.progress += 1
        else:
            self.consumer.assign(self.consumer.assignment())

    def copy(self, producer):
        for each in self.taken:
            producer.produce(
                COPIES, each.value(), each.key(), each.partition(), headers=each.headers()
            )
        group = self.consumer.consumer_group_metadata()
        _impatiently(producer.send_offsets_to_transaction, self.positions(), group)
        return self.dice.random() < 0.85


class Worker(Actor):
    """A member of a share group on KEPT. It releases some records on their first delivery."""

    GROUP = "workers"
    SETTINGS = (
        ("share.auto.offset.reset", "earliest"),
        ("share.isolation.level", "read_committed"),
        ("share.delivery.count.limit", 10),
        ("share.record.lock.duration.ms", 15_000),
    )

    def open(self):
        own = {"group.id": self.GROUP, "share.acknowledgement.mode": "explicit"}
        self.consumer = ShareConsumer(self.config | own | {"fetch.wait.max.ms": 200})
        self.consumer.subscribe([KEPT])
        self.asked = time.monotonic()

    def step(self):
        self.stopping.wait(PAUSE_SECONDS)
        try:
            messages = [each for each in self.consumer.poll(0.3) if not each.error()]
            if messages:
                self.finish(messages)
        except KafkaException as error:
            if error.args[0].fatal():
                raise
            self.setbacks.append(error.args[0].name())

    def finish(self, messages):
        deliveries = []
        for each in messages:
            offered = each.delivery_count() > 1 or self.dice.random() < 0.9
            kind = AcknowledgeType.ACCEPT if offered else AcknowledgeType.RELEASE
            self.consumer.acknowledge(each, kind)
            place = Place(KEPT, each.partition())
            deliveries.append(Delivery(place, entry_of(each), self.asked, offered=offered))
        self.history.deliveries += deliveries
        results = self.consumer.commit_sync(PATIENCE_SECONDS)
        confirmed = {each.partition for each, error in results.items() if not error}
        for each in deliveries:
            if each.offered and each.place.partition in confirmed:
                each.accepted = time.monotonic()
        self.progress += bool(confirmed)
        self.asked = time.monotonic()  # the client fetches again only in its next poll

    def close(self):
        self.consumer.close()


def entry_of(message):
    write_id = dict(message.headers())["id"].decode()
    return Entry(message.offset(), write_id, message.key(), message.value())
