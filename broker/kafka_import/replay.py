"""What Kafka's metadata records add up to."""

from collections import defaultdict
from collections.abc import Iterable

from broker.kafka_import import records
from broker.kafka_import.errors import ImportRefused
from broker.kafka_import.metadata_log import Entry
from broker.metadata.quotas import Quota, quota_row
from protocol.uuids import uuid_to_text

TOPIC_RESOURCE, BROKER_RESOURCE, GROUP_RESOURCE = 2, 4, 32


class KafkaMetadata:
    def __init__(self, entries: Iterable[Entry]) -> None:
        """Raises ImportRefused."""
        self.log_dir_ids: dict[int, list[bytes]] = {}  # by broker
        self.topic_names: dict[bytes, str] = {}  # by topic id
        self.partitions: dict[bytes, dict[int, records.PartitionRecord]] = {}
        self.configs = defaultdict[tuple[int, str], dict[str, str]](dict)  # by resource
        self.acls: dict[bytes, records.AccessControlEntryRecord] = {}
        self.credentials: dict[tuple[str, int], records.UserScramCredentialRecord] = {}
        self.quotas: dict[str, Quota] = {}  # by row
        self.next_producer_id = 0
        self.unsupported: set[str] = set()
        for entry in entries:
            self._apply(entry)

    def _apply(self, entry: Entry) -> None:
        match entry:
            case records.RegisterBrokerRecord():
                self.log_dir_ids[entry.broker_id] = entry.log_dirs
            case records.UnregisterBrokerRecord():
                self.log_dir_ids.pop(entry.broker_id, None)
            case records.ConfigRecord():
                self._configure(entry)
            case records.AccessControlEntryRecord():
                self.acls[entry.id] = entry
            case records.RemoveAccessControlEntryRecord():
                self.acls.pop(entry.id, None)
            case records.UserScramCredentialRecord():
                self.credentials[entry.name, entry.mechanism] = entry
            case records.RemoveUserScramCredentialRecord():
                self.credentials.pop((entry.name, entry.mechanism), None)
            case records.ClientQuotaRecord():
                self._limit(entry)
            case records.ProducerIdsRecord():
                self.next_producer_id = max(self.next_producer_id, entry.next_producer_id)
            case records.Unsupported():
                self.unsupported.add(entry.feature)
            case records.TopicRecord():
                self.topic_names[entry.topic_id] = entry.name
                self.partitions[entry.topic_id] = {}
            case (
                records.PartitionRecord()
                | records.PartitionChangeRecord()
                | records.RemoveTopicRecord()
            ):
                try:
                    self._change_topic(entry)
                except KeyError:
                    topic = uuid_to_text(entry.topic_id)
                    message = f"Kafka's metadata log changes a part of topic {topic} that it lacks"
                    raise ImportRefused(message) from None

    def _configure(self, record: records.ConfigRecord) -> None:
        config = self.configs[record.resource_type, record.resource_name]
        if record.value is None:
            config.pop(record.name, None)
        else:
            config[record.name] = record.value

    def _limit(self, record: records.ClientQuotaRecord) -> None:
        entity = {each.entity_type: each.entity_name for each in record.entity}
        rates = self.quotas.setdefault(quota_row(entity), Quota(entity, {})).rates
        if record.remove:
            rates.pop(record.key, None)
        else:
            rates[record.key] = record.value

    def _change_topic(
        self,
        record: records.PartitionRecord | records.PartitionChangeRecord | records.RemoveTopicRecord,
    ) -> None:
        partitions = self.partitions[record.topic_id]
        if isinstance(record, records.PartitionRecord):
            partitions[record.partition_id] = record
        elif isinstance(record, records.PartitionChangeRecord):
            partition = partitions[record.partition_id]
            partition.replicas = record.replicas or partition.replicas
            partition.leader_epoch += record.leader != records.SAME_LEADER
        else:
            del self.partitions[record.topic_id]
            self.configs.pop((TOPIC_RESOURCE, self.topic_names.pop(record.topic_id)), None)
