"""A directory as a stopped Kafka leaves it, made without Java. tests/compat uses the real one."""

import hashlib
import shlex

from broker.kafka_import import records
from harness.batches import Record, batch, patched
from protocol.codec import encode
from protocol.uuids import random_uuid, uuid_to_text

CLUSTER_ID = "a2Fma2EncyBvd24gZGF0YQ"
TOPIC, BROKER = 2, 4


def digest(*directories):
    """Every name, time of change and byte."""
    return {
        path: (
            path.stat().st_mtime_ns,
            path.is_file() and hashlib.sha256(path.read_bytes()).digest(),
        )
        for directory in directories
        for path in (directory, *directory.rglob("*"))
    }


def printed_command(refusal):
    """The arguments of the `cordwood` command that ends a broker's output."""
    name, *arguments = shlex.split(refusal.splitlines()[-1].rpartition(" run: ")[2])
    assert name == "cordwood"
    return arguments


def framed(record):
    version = record.VERSIONS[-1]
    return bytes([1, record.TYPE, version]) + encode(record, version)


class KafkaFiles:
    def __init__(self, path, node_id=1):
        self.path, self.node_id = path, node_id
        self.metadata_log = path / "__cluster_metadata-0" / f"{0:020}.log"
        self.metadata_log.parent.mkdir(parents=True)
        self.next_offset = 0
        directory_id = random_uuid()
        (path / ".kafka_cleanshutdown").touch()
        (path / "meta.properties").write_text(
            f"version=1\ncluster.id={CLUSTER_ID}\nnode.id={node_id}\n"
            f"directory.id={uuid_to_text(directory_id)}\n"
        )
        self.append(records.RegisterBrokerRecord(node_id, log_dirs=[directory_id]))

    def append(self, *entries):
        values = [each if isinstance(each, bytes) else framed(each) for each in entries]
        with self.metadata_log.open("ab") as file:
            file.write(patched(batch(*values), base_offset=self.next_offset))
        self.next_offset += len(values)

    def snapshot(self, *entries):
        """Stands for all that was appended so far."""
        path = self.metadata_log.with_name(f"{self.next_offset:020}-{1:010}.checkpoint")
        footer = patched(batch(Record(b"\0\0\0\4", b"\0\0\0")), attributes=0x20)
        path.write_bytes(batch(*map(framed, entries)) + footer)
        return path

    def add_topic(self, name, values=(), config=None, leader_epoch=0):
        """With one partition. Returns its id."""
        topic_id, here = random_uuid(), [self.node_id]
        self.append(
            records.TopicRecord(name, topic_id),
            *(records.ConfigRecord(TOPIC, name, *each) for each in (config or {}).items()),
            records.PartitionRecord(0, topic_id, here, here, leader_epoch=leader_epoch),
        )
        folder = self.path / f"{name}-0"
        folder.mkdir(exist_ok=True)
        (folder / "partition.metadata").write_text(
            f"version: 0\ntopic_id: {uuid_to_text(topic_id)}"
        )
        (folder / f"{0:020}.log").write_bytes(batch(*values) if values else b"")
        return topic_id
