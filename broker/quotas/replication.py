"""Limits the bytes that a broker sends or fetches for replicas that are out of sync."""

from collections.abc import Mapping
from time import monotonic
from typing import Literal

from broker.config.kinds import split_list
from broker.metadata.image import Image
from broker.metadata.topics import Topic
from broker.quotas.token_bucket import Bucket, burst_seconds
from broker.replicas.partition import Partition
from broker.runtime.throttling import Throttling

Side = Literal["leader", "follower"]
EVERY_REPLICA = "*"


class ReplicationThrottle:
    """As in Kafka, a listed replica that is in sync counts towards the rate, and is never held."""

    def __init__(self, side: Side, throttling: Throttling) -> None:
        self._rate_key = f"{side}.replication.throttled.rate"
        self._replicas_key = f"{side}.replication.throttled.replicas"
        self._throttling = throttling
        self._bucket = Bucket()
        self._topics: Mapping[str, Topic] = {}
        self._listed: dict[str, frozenset[str]] = {}  # by topic

    def adopt(self, image: Image) -> None:
        settings = image.config.settings
        self._node_id = settings.node_id
        self._rate = settings.value_of(self._rate_key)
        self._burst_seconds = burst_seconds(
            settings.replication_quota_window_num, settings.replication_quota_window_size_seconds
        )
        if image.topics is not self._topics:
            self._topics, self._listed = image.topics, {}

    def holds_back(self, partition: Partition, follower: int) -> bool:
        held = (
            follower not in partition.state.in_sync
            and self._is_listed(partition)
            and self._filled().tokens <= 0
        )
        if held:
            self._throttling.add(self._rate_key)
        return held

    def count(self, partition: Partition, follower: int, size: int) -> None:
        if size and self._is_listed(partition):
            if follower in partition.state.in_sync:
                self._filled().take_up_to_a_burst_of_debt(size)
            else:
                self._filled().take(size)

    def _filled(self) -> Bucket:
        self._bucket.fill(self._rate, self._burst_seconds, monotonic())
        return self._bucket

    def _is_listed(self, partition: Partition) -> bool:
        if (listed := self._listed.get(partition.topic)) is None:
            topic = self._topics.get(partition.topic)
            text = topic.config.get(self._replicas_key, "") if topic else ""
            listed = self._listed[partition.topic] = frozenset(split_list(text))
        return EVERY_REPLICA in listed or f"{partition.index}:{self._node_id}" in listed
