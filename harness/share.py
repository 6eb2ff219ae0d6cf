"""Share groups over raw connections: a member, and the requests of those who look on."""

from collections.abc import Mapping
from typing import Any, Self

from harness.batches import Record, read_batches, records_of
from harness.client import Client, config_text, succeeded, unique_name
from harness.transactions import GROUP_KEY, find_coordinator, patiently
from harness.waiting import wait_until
from protocol.errors import ErrorCode
from protocol.messages import alter_share_group_offsets as alter
from protocol.messages import describe_share_group_offsets as describe
from protocol.messages import incremental_alter_configs as configs
from protocol.messages import share_acknowledge, share_fetch
from protocol.messages.describe_configs import DescribeConfigsRequest, DescribeConfigsResource
from protocol.messages.share_group_describe import ShareGroupDescribeRequest
from protocol.messages.share_group_heartbeat import ShareGroupHeartbeatRequest
from protocol.uuids import random_uuid, uuid_to_text

GAP, ACCEPT, RELEASE, REJECT, RENEW = range(5)
GROUP_RESOURCE = 32
QUICK_SHARE_GROUPS = {
    "offsets.topic.num.partitions": 3,
    "share.coordinator.state.topic.num.partitions": 3,
    "group.share.heartbeat.interval.ms": 50,
    "group.share.min.heartbeat.interval.ms": 50,
    "group.share.min.session.timeout.ms": 100,
    "group.share.max.delivery.count.limit": 25,
    "group.share.min.record.lock.duration.ms": 1000,
    "group.share.max.record.lock.duration.ms": 600_000,
    # Kafka then assigns within the heartbeat that calls for it, as cordwood always does.
    "group.share.assignment.interval.ms": 0,
    "group.share.assignor.offload.enable": False,
}


def new_share_group(client: Client, settings: Mapping[str, object] | None = None) -> str:
    """An id whose coordinator is ready. Unless told otherwise, the group reads from the start."""
    name = unique_name("share")
    configure_group(client, name, {"share.auto.offset.reset": "earliest", **(settings or {})})
    find_coordinator(client, name, GROUP_KEY)
    patiently(lambda: describe_share_group(client, name))
    return name


def configure_group(client: Client, group: str, settings: Mapping[str, object]) -> None:
    texts = {key: config_text(value) for key, value in settings.items()}
    edits = [configs.AlterableConfig(key, 0, text) for key, text in texts.items()]
    resource = configs.AlterConfigsResource(GROUP_RESOURCE, group, edits)
    succeeded(client.call(configs.IncrementalAlterConfigsRequest([resource])).responses[0])
    shown = DescribeConfigsRequest([DescribeConfigsResource(GROUP_RESOURCE, group, list(texts))])
    wait_until(lambda: {c.name: c.value for c in client.call(shown).results[0].configs} == texts)


def describe_share_group(client: Client, group: str) -> Any:
    return client.call(ShareGroupDescribeRequest([group])).groups[0]


def share_offsets(client: Client, group: str) -> dict[tuple[str, int], tuple[int, int]]:
    """The start offset and the lag in each of the group's partitions."""
    wanted = describe.DescribeShareGroupOffsetsRequestGroup(group, None)
    request = describe.DescribeShareGroupOffsetsRequest([wanted])
    return {
        (topic.topic_name, each.partition_index): (succeeded(each).start_offset, each.lag)
        for topic in succeeded(client.call(request).groups[0]).topics
        for each in topic.partitions
    }


def wait_for_lag(client: Client, group: str, lag: int = 0) -> None:
    """The start offset is no guide: Kafka stores it one write late."""
    wait_until(lambda: {each for _, each in share_offsets(client, group).values()} == {lag})


def alter_share_offset(client: Client, group: str, topic: str, offset: int) -> Any:
    partitions = [alter.AlterShareGroupOffsetsRequestPartition(0, offset)]
    topics = [alter.AlterShareGroupOffsetsRequestTopic(topic, partitions)]
    return client.call(alter.AlterShareGroupOffsetsRequest(group, topics))


class ShareMember:
    """It fetches partition 0 of one topic. Its session ends with its connection."""

    def __init__(self, client: Client, group: str, topic: str) -> None:
        self.client, self.group, self.topic = client, group, topic
        self.id = uuid_to_text(random_uuid())
        self.topic_id = client.metadata([topic]).topics[0].topic_id
        self.epoch = self.session_epoch = 0
        self.partitions: list[int] = []
        self.records: list[Record] = []  # those that the last fetch acquired

    def beat(self, epoch: int | None = None) -> Any:
        epoch = self.epoch if epoch is None else epoch
        topics = None if epoch else [self.topic]
        request = ShareGroupHeartbeatRequest(self.group, self.id, epoch, None, topics)
        reply = patiently(lambda: self.client.call(request))
        if not reply.error_code:
            self.epoch = reply.member_epoch
        if reply.assignment:
            assigned = reply.assignment.topic_partitions
            self.partitions = sorted(index for each in assigned for index in each.partitions)
        return reply

    def join(self) -> Self:
        wait_until(lambda: succeeded(self.beat()) and self.partitions, "an assignment")
        return self

    def leave(self) -> None:
        if self.session_epoch:
            self.session_epoch = -1
            succeeded(self.try_acknowledge())
        succeeded(self.beat(-1))

    def fetch_request(self, *acknowledged: tuple, **fields: Any) -> Any:
        """An acknowledgement is a first offset, a last offset, and one or more types."""
        batches = [share_fetch.AcknowledgementBatch(a, b, types) for a, b, *types in acknowledged]
        usual = {"max_wait_ms": 100, "min_bytes": 1, "max_records": 500, "batch_size": 500}
        topics = [share_fetch.FetchTopic(self.topic_id, [share_fetch.FetchPartition(0, batches)])]
        return share_fetch.ShareFetchRequest(
            self.group, self.id, self._next_epoch(), **usual | {"topics": topics} | fields
        )

    def fetch(self, *acknowledged: tuple, **fields: Any) -> dict[int, int]:
        """The delivery count of each record that one request acquired, by offset."""
        return self.acquired(self.client.call(self.fetch_request(*acknowledged, **fields)))

    def acquired(self, reply: Any) -> dict[int, int]:
        counts, self.records = {}, []
        for topic in succeeded(reply).responses:
            for answer in topic.partitions:
                assert not succeeded(answer).acknowledge_error_code, answer
                for each in answer.acquired_records:
                    offsets = range(each.first_offset, each.last_offset + 1)
                    counts |= dict.fromkeys(offsets, each.delivery_count)
                sent = records_of(read_batches(answer.records or b""))
                self.records += [record for record in sent if record.offset in counts]
        return {record.offset: counts[record.offset] for record in self.records}

    def take(self, **fields: Any) -> dict[int, int]:
        return wait_until(lambda: self.fetch(**fields), "records")

    def try_acknowledge(self, *acknowledged: tuple) -> Any:
        messages = share_acknowledge
        batches = [messages.AcknowledgementBatch(a, b, types) for a, b, *types in acknowledged]
        topic = messages.AcknowledgeTopic(
            self.topic_id, [messages.AcknowledgePartition(0, batches)]
        )
        renews = any(RENEW in each.acknowledge_types for each in batches)
        return self.client.call(
            messages.ShareAcknowledgeRequest(
                self.group, self.id, self._next_epoch(), renews, [topic] if batches else []
            )
        )

    def acknowledge(self, *acknowledged: tuple) -> ErrorCode:
        reply = succeeded(self.try_acknowledge(*acknowledged))
        return ErrorCode(reply.responses[0].partitions[0].error_code)

    def _next_epoch(self) -> int:
        self.session_epoch += 1
        return self.session_epoch - 1
