"""Decides what an import from Kafka will put in the new data directory. It writes nothing."""

from collections.abc import Mapping

from broker.config.effective import readable, usable_live_settings
from broker.config.given import Given
from broker.config.group_keys import GROUP_KEYS
from broker.config.topic_keys import TOPIC_KEYS
from broker.kafka_import.errors import ImportRefused
from broker.kafka_import.replay import (
    BROKER_RESOURCE,
    GROUP_RESOURCE,
    TOPIC_RESOURCE,
    KafkaMetadata,
)
from broker.kafka_import.settings import Defaults
from broker.kafka_import.source import Source, SourcePartition
from broker.metadata.image import BROKER_CONFIGS, GROUP_CONFIGS
from broker.metadata.producer_ids import COUNTERS, NEXT_PRODUCER_ID
from broker.metadata.quotas import QUOTAS, Quota
from broker.metadata.topics import TOPICS, PartitionState, Topic, check_name
from broker.quotas.entities import check_entity, check_rate
from broker.security import acls
from broker.security.tables import ACLS, CREDENTIALS, SCRAM_MECHANISMS, Acl, Credential
from protocol.errors import KafkaError
from protocol.topic_partition import TopicPartition
from protocol.uuids import uuid_to_text


class Plan:
    def __init__(
        self,
        source: Source,
        kafka: KafkaMetadata,
        static: Mapping[str, Given] | None,
        node_id: int,
    ) -> None:
        """`static` is what Kafka was started with, if that is known. Raises ImportRefused."""
        _check_single_node(source, kafka)
        self.cluster_id, self.node_id = source.cluster_id, node_id
        self.was_clean = source.was_clean
        self.left_out = sorted(kafka.unsupported)
        self.added_settings: dict[str, dict[str, str]] = {}  # by topic
        self.acls = _acls(kafka)
        self.credentials = _credentials(kafka)
        self._source, self._kafka = source, kafka

        self.partitions: dict[TopicPartition, SourcePartition] = {}
        self.empty_partitions: list[TopicPartition] = []  # Kafka had no folder for them
        self._match_partitions()
        self._cluster_config = self._broker_config("")
        self._own_config = self._broker_config(str(source.node_id))
        self._defaults = Defaults(static, self._cluster_config, self._own_config)
        self.knows_defaults = self._defaults.are_known
        self._compacted = {
            key.topic for key, each in self.partitions.items() if each.offsets.cleaner is not None
        }
        self.topics = {name: self._topic(name, id_) for id_, name in kafka.topic_names.items()}
        groups = [name for kind, name in kafka.configs if kind == GROUP_RESOURCE]
        self._group_configs = {name: own for name in groups if (own := self._group_config(name))}
        self._quotas = {row: self._quota(row, each) for row, each in kafka.quotas.items()}
        kinds = {kind for (kind, _), config in kafka.configs.items() if config}
        if kinds - {TOPIC_RESOURCE, BROKER_RESOURCE, GROUP_RESOURCE}:
            self.left_out.append("the settings of client metrics")

    @property
    def size(self) -> int:
        return sum(partition.size for partition in self.partitions.values())

    def rows(self) -> dict[str, bytes | None]:
        rows = COUNTERS.put(NEXT_PRODUCER_ID, self._kafka.next_producer_id)
        rows |= BROKER_CONFIGS.put("", self._cluster_config)
        rows |= BROKER_CONFIGS.put(self.node_id, self._own_config)
        for topic in self.topics.values():
            rows |= TOPICS.put(topic.name, topic)
        for group_id, config in self._group_configs.items():
            rows |= GROUP_CONFIGS.put(group_id, config)
        for row, quota in self._quotas.items():
            if quota.rates:
                rows |= QUOTAS.put(row, quota)
        for acl in self.acls:
            rows |= ACLS.put(acl.row, acl)
        for credential in self.credentials:
            rows |= CREDENTIALS.put(credential.row, credential)
        return rows

    def _match_partitions(self) -> None:
        unclaimed = dict(self._source.partitions)
        for topic_id, name in self._kafka.topic_names.items():
            for index in self._kafka.partitions[topic_id]:
                key = TopicPartition(name, index)
                if key in unclaimed and unclaimed[key].topic_id in (topic_id, None):
                    self.partitions[key] = unclaimed.pop(key)
                else:
                    self.empty_partitions.append(key)
        self.left_out += (f"{each.folder}, whose topic was deleted" for each in unclaimed.values())
        # Kafka records its directories from metadata version 3.7 on.
        used = {*map(uuid_to_text, self._kafka.log_dir_ids.get(self._source.node_id, ()))}
        named = {directory.id for directory in self._source.directories}
        if self.empty_partitions and not (used and used <= named):
            raise ImportRefused(
                f"Partition {self.empty_partitions[0]} is in none of these directories; "
                "name all of Kafka's log.dirs"
            )

    def _broker_config(self, name: str) -> dict[str, str]:
        config = self._kafka.configs[BROKER_RESOURCE, name]
        usable = usable_live_settings(config)
        self.left_out += (f"the live broker setting {key}" for key in config if key not in usable)
        return usable

    def _group_config(self, name: str) -> dict[str, str]:
        config = self._kafka.configs[GROUP_RESOURCE, name]
        usable = readable(config, {key: each.kind for key, each in GROUP_KEYS.items()})
        self.left_out += (
            f"the setting {key} of group {name}" for key in config if key not in usable
        )
        return usable

    def _quota(self, row: str, quota: Quota) -> Quota:
        usable = {}
        for key, rate in quota.rates.items():
            try:
                check_entity(quota.entity)
                check_rate(quota.entity, key, rate)
                usable[key] = rate
            except KafkaError:
                self.left_out.append(f"the quota {key} of {row}")
        return Quota(quota.entity, usable)

    def _topic(self, name: str, topic_id: bytes) -> Topic:
        given = self._kafka.configs[TOPIC_RESOURCE, name]
        self.left_out += (f"the setting {key} of {name}" for key in given if key not in TOPIC_KEYS)
        if given.get("remote.storage.enable", "").strip().lower() == "true":
            raise ImportRefused(f"Cannot import topic {name}: it has tiered storage")
        check = self._defaults.live.check_topic
        try:
            check_name(name)
            config = check({key: text for key, text in given.items() if key in TOPIC_KEYS})
            if added := self._defaults.additions(config, name in self._compacted):
                self.added_settings[name] = added
        except KafkaError as error:
            raise ImportRefused(f"Cannot import topic {name}: {error.message}") from None
        records, states, here = self._kafka.partitions[topic_id], [], (self.node_id,)
        if not records or records.keys() != set(range(len(records))):
            raise ImportRefused(f"Kafka's metadata log lacks a partition of topic {name}")
        for index, record in sorted(records.items()):
            stored = self.partitions.get(TopicPartition(name, index))
            epoch = max(record.leader_epoch, stored.leader_epoch if stored else 0)
            states.append(PartitionState(here, here, self.node_id, epoch + 1))
        return Topic(name, topic_id, tuple(states), config | added)


def _check_single_node(source: Source, kafka: KafkaMetadata) -> None:
    brokers = {source.node_id, *kafka.log_dir_ids}
    for partitions in kafka.partitions.values():
        brokers.update(*(partition.replicas for partition in partitions.values()))
    if len(brokers) > 1:
        raise ImportRefused(
            f"{source.directories[0].path} is one of a cluster of several nodes "
            f"({', '.join(map(str, sorted(brokers)))}); only a single node can be imported"
        )


def _acls(kafka: KafkaMetadata) -> list[Acl]:
    """Leaving one out could allow what it denied."""
    try:
        return [
            acls.validated(
                each.resource_type,
                each.resource_name,
                each.pattern_type,
                each.principal,
                each.host,
                each.operation,
                each.permission_type,
            )
            for each in kafka.acls.values()
        ]
    except KafkaError as error:
        raise ImportRefused(f"Cannot import one of Kafka's ACLs: {error.message}") from None


def _credentials(kafka: KafkaMetadata) -> list[Credential]:
    credentials = []
    for each in kafka.credentials.values():
        if not (mechanism := SCRAM_MECHANISMS.get(each.mechanism)):
            raise ImportRefused(f"User {each.name} has the unknown mechanism {each.mechanism}")
        keys = each.stored_key, each.server_key
        credentials.append(Credential(each.name, mechanism, each.salt, each.iterations, *keys))
    return credentials
