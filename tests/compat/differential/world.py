"""What one episode has made so far, in Kafka's ids, so that most of its requests make sense."""

import random
from collections import Counter, defaultdict

from protocol.api_keys import ApiKey
from protocol.uuids import ZERO_UUID
from tests.compat.differential.sharing import acquired_in

MISTAKE_RATE = 0.1  # of each field, until a request has one
UNKNOWN_ID = b"\xee" * 16


class World:
    def __init__(self, seed, prefix):
        self.seed = seed
        self.rng = random.Random(seed)
        self.prefix = prefix
        self.topics, self.classic_groups, self.consumer_groups, self.transactions = (
            [f"{prefix}{kind}-{number}" for number in range(2)]
            for kind in ("topic", "classic", "consumer", "transaction")
        )
        self.share_groups = [f"{prefix}share-{number}" for number in range(2)]
        self.share_epoch = 0  # the next of the one share session
        self.acquired = set()  # offsets
        self.has_erred = self.has_trimmed = False
        self.topic_ids = {}
        self.session = 0, 0  # of fetches: its id and its next epoch
        self.producers = {}  # transactional id, or None -> (producer id, epoch)
        self.sequences = Counter()  # by producer id, epoch, topic and partition
        self.written = set()  # topic ids and partitions
        self.added = defaultdict(list)  # transactional id -> (topic, partition)
        self.members = defaultdict(dict)  # classic group -> member id -> (its join, version)
        self.leaders = {}
        self.generations = Counter()  # of classic groups, and epochs of consumer groups' members
        self.consumers = {}  # consumer group -> the id of its one member

    def pick(self, *options):
        return self.rng.choice(options)

    def mostly(self, right, *wrong):
        """One mistake a request: of several, each broker may name a different one."""
        if self.has_erred or self.rng.random() >= MISTAKE_RATE:
            return right
        self.has_erred = True
        return self.pick(*wrong)

    def some(self, draw):
        return [draw() for _ in range(self.pick(0, 1, 1, 1, 2, 3))]

    def topic(self):
        return self.mostly(self.pick(*self.topics), f"{self.prefix}absent", "", "not/valid", "..")

    def topic_id(self, *, may_be_zero=True):
        known = self.topic_ids[self.pick(*self.topics)]
        return self.mostly(known, ZERO_UUID if may_be_zero else UNKNOWN_ID, UNKNOWN_ID)

    def partition(self):
        return self.mostly(self.pick(0, 0, 1), -1, 99)

    def group(self):
        groups = self.classic_groups + self.consumer_groups
        return self.mostly(self.pick(*groups), f"{self.prefix}absent", "")

    def member(self, group):
        """A member's id and instance id."""
        joins = self.members[group]
        member = self.pick(*joins or [self.consumers.get(group, "")])
        instance = joins[member][0].group_instance_id if joins else None
        return self.mostly(member, "", "stranger"), self.mostly(instance, None, "instance-9")

    def generation(self, group):
        generation = self.generations[group] or -1
        return self.mostly(generation, -1, generation - 1, generation + 1)

    def producer(self, name):
        producer_id, epoch = self.producers.get(name, (-1, -1))
        return self.mostly(producer_id, 10**12), self.mostly(epoch, epoch - 1, epoch + 1)

    def learn(self, request, version, reply):
        """Take in Kafka's reply."""
        if getattr(reply, "error_code", 0):
            return
        match request.API_KEY:
            case ApiKey.INIT_PRODUCER_ID:
                self.producers[request.transactional_id] = reply.producer_id, reply.producer_epoch
                self.added.pop(request.transactional_id, None)
            case ApiKey.END_TXN:
                if reply.producer_id >= 0:
                    self.producers[request.transactional_id] = (
                        reply.producer_id,
                        reply.producer_epoch,
                    )
                self.added.pop(request.transactional_id, None)
            case ApiKey.ADD_PARTITIONS_TO_TXN:
                self.added[request.v3_and_below_transactional_id] += sorted(
                    (topic.name, result.partition_index)
                    for topic in reply.results_by_topic_v3_and_below
                    for result in topic.results_by_partition
                    if not result.partition_error_code
                )
            case ApiKey.FETCH if reply.session_id and any(t.partitions for t in request.topics):
                self.session = reply.session_id, request.session_epoch + 1
            case ApiKey.SHARE_FETCH | ApiKey.SHARE_ACKNOWLEDGE:
                self._learn_locks(request, reply)
            case ApiKey.DELETE_RECORDS:
                self.has_trimmed = True
            case ApiKey.PRODUCE:
                self._learn_sequences(request, reply)
            case ApiKey.JOIN_GROUP:
                self.members[request.group_id][reply.member_id] = request, version
                self.leaders[request.group_id] = reply.leader
                self.generations[request.group_id] = reply.generation_id
            case ApiKey.CONSUMER_GROUP_HEARTBEAT:
                self.consumers[request.group_id] = reply.member_id
                self.generations[request.group_id] = max(reply.member_epoch, 0)

    def _learn_locks(self, request, reply):
        self.share_epoch = request.share_session_epoch + 1
        for topic in request.topics:
            for each in topic.partitions[0].acknowledgement_batches:
                self.acquired -= set(range(each.first_offset, each.last_offset + 1))
        self.acquired |= acquired_in(reply)

    def _learn_sequences(self, request, reply):
        written = {
            (topic.name, result.index)
            for topic in reply.responses
            for result in topic.partition_responses
            if not result.error_code
        }
        for topic in request.topic_data:
            for data in topic.partition_data:
                if (topic.name, data.index) in written:
                    self.written.add((self.topic_ids.get(topic.name), data.index))
                    spec = data.records
                    key = spec.producer_id, spec.producer_epoch, topic.name, data.index
                    self.sequences[key] = spec.base_sequence + len(spec.records)
