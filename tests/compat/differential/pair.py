"""Sends each request to both brokers, waits until its effects have settled, and compares."""

import itertools
import re
import select

from msgspec import Struct
from msgspec.structs import replace

from harness.batches import Record
from harness.client import Client
from harness.quotas import quotas, remove_quotas
from harness.transactions import Transactor, committed_offset
from harness.waiting import wait_until
from protocol.api_keys import ApiKey
from protocol.errors import ErrorCode
from protocol.messages.add_partitions_to_txn import (
    AddPartitionsToTxnRequest,
    AddPartitionsToTxnTopic,
)
from protocol.messages.api_versions import ApiVersionsRequest
from protocol.messages.describe_configs import DescribeConfigsRequest, DescribeConfigsResource
from protocol.messages.describe_groups import DescribeGroupsRequest
from protocol.messages.heartbeat import HeartbeatRequest
from protocol.messages.list_transactions import ListTransactionsRequest
from protocol.messages.share_group_heartbeat import ShareGroupHeartbeatRequest
from protocol.messages.sync_group import SyncGroupRequest
from protocol.uuids import ZERO_UUID
from tests.compat.differential.comparing import differences, plain, translated
from tests.compat.differential.known import is_known
from tests.compat.differential.sharing import IN_A_SESSION, MEMBER, Sharing, acquired_in

BARRIER = "barrier"
SILENCE = 15.0  # seconds
SILENT, HUNG_UP = "no reply", "hung up"
# Kafka answers these before its broker has applied them.
THROUGH_THE_CONTROLLER = {
    ApiKey.CREATE_TOPICS,
    ApiKey.DELETE_TOPICS,
    ApiKey.CREATE_PARTITIONS,
    ApiKey.ALTER_CONFIGS,
    ApiKey.ALTER_CLIENT_QUOTAS,
    ApiKey.INCREMENTAL_ALTER_CONFIGS,
    ApiKey.ALTER_PARTITION_REASSIGNMENTS,
    ApiKey.ALTER_USER_SCRAM_CREDENTIALS,
}


_ONLY_READS = re.compile("DESCRIBE|LIST|^FETCH|OFFSET_FETCH|API_VERSIONS|FIND|OFFSET_FOR")


class Diverged(Exception):
    """The brokers may be in different states now."""


class Side:
    """One broker. A request has a connection to itself, since it may wait or be hung up on."""

    def __init__(self, broker):
        self.broker = broker
        self.client = broker.connect()
        self.sharing = None  # in an episode with share groups
        self.aliases = {}  # (field, Kafka's value) -> this broker's
        reply = self.client.call(ApiVersionsRequest(), 0)
        self.versions = {a.api_key: range(a.min_version, a.max_version + 1) for a in reply.api_keys}
        self.client.create_topic(name=BARRIER)
        self.client.new_producer_id()
        Transactor(self.client, "warm-up").init()
        committed_offset(self.client, "warm-up", BARRIER)

    def send(self, request, version):
        connection = Client(self.broker.host, self.broker.port)
        # Where we offer a version that Kafka has dropped, the next one has the same layout.
        version = max(version, self.versions[request.API_KEY].start)
        request = self.sharing.own(request) if self.sharing else request
        connection.send(translated(request, self.aliases), version)
        return connection

    def call_in_session(self, request, version):
        return self.sharing.connection.call(translated(request, self.aliases), version)

    def group(self, name):
        return self.client.call(DescribeGroupsRequest([name]), 5).groups[0]

    def has_replied_or_waits(self, connection, group):
        readable, _, _ = select.select([connection.socket], [], [], 0.002)
        return readable or self.group(group).group_state == "PreparingRebalance"


def _receive(connection):
    with connection:
        connection.socket.settimeout(SILENCE)
        try:
            return connection.receive()
        except ConnectionError:
            return HUNG_UP
        except TimeoutError:
            return SILENT


def _is_provisional(request, reply):
    """Whether Kafka may only have begun the work, and wants to be asked again."""
    if request.API_KEY is ApiKey.INIT_PRODUCER_ID:
        return reply.error_code == ErrorCode.CONCURRENT_TRANSACTIONS
    return _may_create_topics(request)


def _may_create_topics(request):
    return request.API_KEY is ApiKey.METADATA and request.allow_auto_topic_creation


class Pair:
    def __init__(self, ours, kafka):
        self.ours, self.kafka = self.sides = Side(ours), Side(kafka)
        self.world = None  # of the episode in progress
        self.history = []
        self.mismatches = {}  # the first example of each kind
        self._barriers = itertools.count(10**12)
        self._alias("port", ours.port, kafka.port)
        self._alias("log_dir", str(ours.data_dir), str(kafka.data_dir))
        self._alias("cluster_id", *(side.client.metadata([]).cluster_id for side in self.sides))
        self._match_topics()

    def begin(self, world):
        self.world, self.history = world, []

    def begin_sharing(self):
        """Makes both share groups, of which the first keeps a member, and records to read."""
        world = self.world
        for side in self.sides:
            side.sharing = Sharing(side.broker, world)
            for number in range(30):
                records = [Record(None, b"%d" % number, timestamp=1)] * (number % 3 + 1)
                side.client.produce(world.topics[0], *records)
        for group in world.share_groups:
            self.ask(ShareGroupHeartbeatRequest(group, MEMBER, 0, None, world.topics[:1]), 1)
        self.ask(ShareGroupHeartbeatRequest(group, MEMBER, -1), 1)

    def end(self):
        """Leave nothing that a later episode could see, except under this one's names."""
        for side in self.sides:
            if side.sharing:
                side.sharing.connection.close()
                side.sharing = None
            if quotas(side.client):
                remove_quotas(side.client)
            for topic in side.client.metadata().topics:
                if topic.name.startswith(self.world.prefix):
                    side.client.delete_topic(topic.name)

    def ask(self, request, version):
        """Kafka's reply, once ours has been found to be the same."""
        if request.API_KEY in IN_A_SESSION:
            return self._ask_in_session(request, version)
        connections = self._send(request, version)
        match request.API_KEY:
            case ApiKey.JOIN_GROUP:
                return self._join(request, version, connections)
            case ApiKey.SYNC_GROUP:
                self._have_the_leader_sync(request)
        reply = self._compare(request, version, connections)
        if request.API_KEY is ApiKey.PRODUCE and version >= 12 and request.transactional_id:
            self._add_partitions_of(request)
        if request.API_KEY is ApiKey.LEAVE_GROUP:
            self._forget_the_departed(request.group_id)
            if self.kafka.group(request.group_id).group_state == "PreparingRebalance":
                self._rejoin(request.group_id, list(self.world.members[request.group_id]))
        return reply

    def _ask_in_session(self, request, version):
        """Kafka may need a moment before it has the records that we deliver at once."""
        self.history.append(f"{len(self.history) + 1}: v{version} {request}")
        ours = self.ours.call_in_session(request, version)
        patient = replace(request, max_wait_ms=2000) if acquired_in(ours) else request
        return self._judge(request, version, ours, self.kafka.call_in_session(patient, version))

    def _send(self, request, version):
        self.history.append(f"{len(self.history) + 1}: v{version} {request}")
        return [side.send(request, version) for side in self.sides]

    def _compare(self, request, version, connections):
        ours, kafkas = map(_receive, connections)
        self._settle(request)
        if _is_provisional(request, kafkas):
            kafkas = _receive(self.kafka.send(request, version))
        is_heartbeat = request.API_KEY is ApiKey.SHARE_GROUP_HEARTBEAT
        if is_heartbeat and not (request.member_epoch or ours.error_code or kafkas.error_code):
            for side, reply in zip(self.sides, (ours, kafkas), strict=True):
                side.sharing.await_assignment(request, reply)
        return self._judge(request, version, ours, kafkas)

    def _judge(self, request, version, ours, kafkas):
        self.history[-1] += f"\n    {str(kafkas)[:500]}"
        if isinstance(ours, Struct) and isinstance(kafkas, Struct):
            self._match_ids(request, ours, kafkas)
        to_kafkas = {(kind, own): value for (kind, value), own in self.ours.aliases.items()}
        found = differences(plain(ours, to_kafkas), plain(kafkas, {}))
        if found := [d for d in found if not is_known(request, d, self.world.prefix)]:
            self._report(request, version, found)
        if isinstance(kafkas, Struct):
            self.world.learn(request, version, kafkas)
        return kafkas

    def _report(self, request, version, found):
        api, (path, ours, kafkas) = request.API_KEY.name, found[0]
        lines = [f"  {d.path}: ours {d.ours!r}, Kafka's {d.kafkas!r}" for d in found[:4]]
        title = f"{api} v{version}, request {len(self.history)} of seed {self.world.seed!r}"
        kind = api, found[0].field, (str(ours), str(kafkas)) if "error_code" in path else ()
        self.mismatches.setdefault(kind, "\n".join([title, *lines, f"  {request}"]))
        if not _ONLY_READS.search(api):
            raise Diverged

    def _add_partitions_of(self, request):
        """Kafka has added even those whose batch is invalid, and we have not."""
        for topic in request.topic_data:
            for data in topic.partition_data:
                producer = data.records.producer_id, data.records.producer_epoch
                topics = [AddPartitionsToTxnTopic(topic.name, [data.index])]
                self.ask(
                    AddPartitionsToTxnRequest([], request.transactional_id, *producer, topics), 3
                )

    def _join(self, request, version, connections):
        """A join may wait for the group's other member, which then joins again."""
        group = request.group_id
        for side, connection in zip(self.sides, connections, strict=True):
            wait_until(lambda: side.has_replied_or_waits(connection, group))  # noqa: B023
        rejoining = []
        if self.kafka.group(group).group_state == "PreparingRebalance":
            self._forget_the_departed(group)
            others = [member for member in self.world.members[group] if member != request.member_id]
            rejoining = self._start_rejoining(group, others)
        reply = self._compare(request, version, connections)
        for each in rejoining:
            self._compare(*each)
        self._forget_the_departed(group)
        if reply.error_code == ErrorCode.MEMBER_ID_REQUIRED:
            return self.ask(replace(request, member_id=reply.member_id), version)
        return reply

    def _start_rejoining(self, group, members):
        started = []
        for member in members:
            self.ask(HeartbeatRequest(group, self.world.generations[group], member), 4)
            join, version = self.world.members[group][member]
            join = replace(join, member_id=member)
            started.append((join, version, self._send(join, version)))
        return started

    def _rejoin(self, group, members):
        for each in self._start_rejoining(group, members):
            self._compare(*each)

    def _have_the_leader_sync(self, request):
        group, world = request.group_id, self.world
        leader = world.leaders.get(group)
        if request.member_id in world.members[group].keys() - {leader}:
            generation = world.generations[group]
            self.ask(
                SyncGroupRequest(group, generation, leader, assignments=request.assignments), 3
            )

    def _forget_the_departed(self, group):
        present = {member.member_id for member in self.kafka.group(group).members}
        members = self.world.members[group]
        for member in members.keys() - present:
            del members[member]

    def _settle(self, request):
        client = self.kafka.client
        if request.API_KEY in THROUGH_THE_CONTROLLER or _may_create_topics(request):
            # Kafka shows a change before it acts on it, but acts before it shows the next.
            self._pass_barrier()
            self._pass_barrier()
            self._match_topics()
        elif request.API_KEY in (ApiKey.END_TXN, ApiKey.INIT_PRODUCER_ID):
            unfinished = ListTransactionsRequest(["PrepareCommit", "PrepareAbort"])
            wait_until(lambda: not client.call(unfinished).transaction_states, "the markers")

    def _pass_barrier(self):
        client, value = self.kafka.client, str(next(self._barriers))
        client.alter_topic(BARRIER, {"retention.bytes": value})
        request = DescribeConfigsRequest([DescribeConfigsResource(2, BARRIER, ["retention.bytes"])])
        wait_until(lambda: client.call(request).results[0].configs[0].value == value)

    def _match_topics(self):
        ours, kafkas = (
            {t.name: t.topic_id for t in s.client.metadata().topics} for s in self.sides
        )
        for name in ours.keys() & kafkas.keys():
            self._alias("topic_id", ours[name], kafkas[name])
        if self.world:
            self.world.topic_ids |= kafkas

    def _match_ids(self, request, ours, kafkas):
        if request.API_KEY is ApiKey.INIT_PRODUCER_ID:
            self._alias("producer_id", ours.producer_id, kafkas.producer_id)
        elif request.API_KEY is ApiKey.FETCH and ours.session_id and kafkas.session_id:
            self._alias("session_id", ours.session_id, kafkas.session_id)
        elif request.API_KEY is ApiKey.CREATE_TOPICS:  # a validation makes up ids too
            ids = {topic.name: topic.topic_id for topic in kafkas.topics}
            for topic in ours.topics:
                self._alias("topic_id", topic.topic_id, ids.get(topic.name))
        elif request.API_KEY in (ApiKey.JOIN_GROUP, ApiKey.CONSUMER_GROUP_HEARTBEAT):
            self._alias("member_id", ours.member_id, kafkas.member_id)

    def _alias(self, kind, ours, kafkas):
        """Only two values that are both new, and both real, stand for each other."""
        aliases = self.ours.aliases
        is_real = not {ours, kafkas} & {-1, "", None, ZERO_UUID}
        if is_real and all(own != ours for (k, _), own in aliases.items() if k == kind):
            aliases.setdefault((kind, kafkas), ours)
