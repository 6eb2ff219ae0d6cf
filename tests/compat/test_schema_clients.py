"""Node's schema registry client, which sends Protobuf as text, against confluent-kafka's."""

import json

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from google.type.date_pb2 import Date

from tests.blackbox.registry.rest import Rest, record, with_registry
from tests.blackbox.registry.test_clients import JSON, context
from tests.compat.clients.programs import node_script
from tests.compat.commands import run

pytestmark = pytest.mark.cordwood_only("the schema registry")


def test_node_and_python_share_schemas_and_read_each_other(start_broker):
    rest = Rest(start_broker(with_registry()))
    client, value = SchemaRegistryClient({"url": rest.url}), {"a": 7}
    written = {
        "AVRO": AvroSerializer(client, record("a"))(value, context("AVRO")),
        "JSON": JSONSerializer(JSON, client)(value, context("JSON")),
        "PROTOBUF": ProtobufSerializer(Date, client)(Date(day=7), context("PROTOBUF")),
    }
    cases = [
        {
            "subject": f"{kind}-value",
            "type": kind,
            "schema": rest("GET", f"/subjects/{kind}-value/versions/1")["schema"] + "\n",
            "value": {"day": 7} if kind == "PROTOBUF" else value,
            "theirs": data.hex(),
        }
        for kind, data in written.items()
    ]
    results = json.loads(run(*node_script("node_schemas"), rest.url, json.dumps(cases)).stdout)

    assert [each["decoded"] for each in results] == [each["value"] for each in cases]
    assert [each["id"] for each in results] == [int.from_bytes(d[:5]) for d in written.values()]
    avro, json_text, protobuf = (bytes.fromhex(each["ours"]) for each in results)
    assert AvroDeserializer(client)(avro, context("AVRO")) == value
    assert JSONDeserializer(None, None, client)(json_text, context("JSON")) == value
    assert Date.FromString(protobuf[5:]).day == 7  # this client writes no message indexes
