"""The records of `__consumer_offsets`, against the definitions and the bytes of Apache Kafka."""

import json
import re
import zipfile

import pytest

from broker.coordinators.groups import records
from broker.coordinators.runtime.machine import Change
from harness.kafka import kafka_libs
from harness.waiting import wait_until
from protocol.codec.layout import Array, Layout, layout_of
from tests.blackbox.groups.members import (
    QUICK_GROUPS,
    Classic,
    Consumer,
    assignment,
    describe_consumers,
    new_group,
)
from tests.broker.coordinators.groups.rig import Rig
from tests.compat.test_message_definitions import PRIMITIVES, covers

# Our fields have shorter names than Kafka's, so they are matched by position.
KEYS = {
    "OffsetCommit": records.OffsetKey,
    "GroupMetadata": records.ClassicGroupKey,
    "ConsumerGroupMetadata": records.GroupEpochKey,
    "ConsumerGroupPartitionMetadata": records.SubscribedTopicsKey,
    "ConsumerGroupMemberMetadata": records.ProfileKey,
    "ConsumerGroupTargetAssignmentMetadata": records.TargetEpochKey,
    "ConsumerGroupTargetAssignmentMember": records.TargetKey,
    "ConsumerGroupCurrentMemberAssignment": records.HoldingKey,
    "ConsumerGroupRegularExpression": records.PatternKey,
}
DECLARED = {f"{name}Key": (key, key.TYPE) for name, key in KEYS.items()} | {
    f"{name}Value": (key.VALUE, key.TYPE) for name, key in KEYS.items() if hasattr(key, "VALUE")
}


@pytest.mark.parametrize("name", DECLARED)
def test_a_record_is_laid_out_as_kafka_defines_it(name):
    (path,) = kafka_libs().glob("kafka-group-coordinator-[0-9]*.jar")
    with zipfile.ZipFile(path) as jar:
        text = jar.read(f"common/message/{name}.json").decode()
    definition = json.loads(re.sub(r"(?m)^\s*//.*$", "", text))
    common = {struct["name"]: struct["fields"] for struct in definition.get("commonStructs", [])}
    cls, record_type = DECLARED[name]

    assert definition["apiKey"] == record_type
    assert list(cls.VERSIONS) == [v for v in range(20) if covers(definition["validVersions"], v)]
    for version in cls.VERSIONS:
        assert cls.is_flexible(version) == covers(definition["flexibleVersions"], version)
        assert ours(layout_of(cls, version)) == theirs(definition["fields"], version, common)


def ours(shape):
    if isinstance(shape, Array):
        return "array", ours(shape.element)
    if isinstance(shape, Layout):
        return [(f.tag, f.nullable, ours(f.shape)) for f in shape.inline + shape.tagged]
    return shape


def theirs(fields, version, common):
    rows = []
    for field in fields:
        if covers(field["versions"], version):
            name = field["type"].removeprefix("[]")
            if name in PRIMITIVES:
                shape = PRIMITIVES[name][0]
            else:
                shape = theirs(field.get("fields") or common[name], version, common)
            tag = field["tag"] if covers(field.get("taggedVersions"), version) else None
            nullable = covers(field.get("nullableVersions"), version)
            rows.append((tag, nullable, shape if name == field["type"] else ("array", shape)))
    return rows


def test_stored_records_read_back_byte_for_byte_and_rebuild_the_group(start_broker):
    client = start_broker(QUICK_GROUPS | {"offsets.topic.num.partitions": 1}).connect()
    topic, group = client.create_topic(4), new_group(client)
    old = Classic(client, group, topic, instance="a").settle_alone(assignment({topic: [0, 1]}))
    old.commit(topic, 7)
    new = Consumer(client, group, subscribed_topic_regex=topic, rack_id="r").join()
    wait_until(lambda: new.acknowledge() and new.partitions)

    stored = client.fetch_all("__consumer_offsets")
    seen = set()
    for record in stored:
        if record.value is not None:
            key = records.decode_key(record.key)
            value = records.decode_value(key.VALUE, record.value)
            assert records.change(key, value) == Change(record.key, record.value)
            seen.add(type(key))
    assert seen == set(KEYS.values()) - {records.SubscribedTopicsKey}

    rig = Rig()
    rig.write([Change(record.key, record.value) for record in stored])
    rebuilt, described = rig.table.groups[group], describe_consumers(client, group)
    assert (rebuilt.state, rebuilt.epoch) == (described.group_state, described.group_epoch)
    assert {
        member.id: (member.holding.epoch, sorted(index for _, index in member.holding.partitions()))
        for member in rebuilt.members.values()
    } == {
        each.member_id: (each.member_epoch, sorted(each.assignment.topic_partitions[0].partitions))
        for each in described.members
    }
