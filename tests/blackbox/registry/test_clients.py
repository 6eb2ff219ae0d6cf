"""confluent-kafka's serializers."""

import json

import pytest
from confluent_kafka import schema_registry as confluent
from confluent_kafka.schema_registry import avro, json_schema, protobuf
from confluent_kafka.serialization import MessageField, SerializationContext
from google.api.monitored_resource_pb2 import MonitoredResourceDescriptor as Resource
from google.type.date_pb2 import Date

from tests.blackbox.registry.rest import record

JSON = json.dumps({"title": "R", "type": "object", "properties": {"a": {"type": "integer"}}})
# The classes, and their arguments besides the client. A Resource uses two other files.
FORMATS = {
    "Avro": (avro, {"schema_str": record("a")}, {}, {"a": 1}),
    "JSON": (json_schema, {"schema_str": JSON}, {"schema_str": None}, {"a": 1}),
    "Protobuf": (
        protobuf,
        {"msg_type": Resource},
        {"message_type": Resource},
        Resource(name="m", labels=[{"key": "k"}], launch_stage="BETA"),
    ),
}


def context(subject):
    return SerializationContext(subject, MessageField.VALUE)


def client_of(rest, kind=confluent.SchemaRegistryClient):
    return {"schema_registry_client": kind({"url": rest.url})}


@pytest.mark.parametrize("name", FORMATS)
def test_a_value_comes_back(rest, subject, name):
    module, writing, reading, value = FORMATS[name]
    serialize = getattr(module, f"{name}Serializer")(**writing, **client_of(rest))
    deserialize = getattr(module, f"{name}Deserializer")(**reading, **client_of(rest))
    data = serialize(value, context(subject))
    assert deserialize(data, context(subject)) == value
    assert rest("GET", f"/subjects/{subject}-value/versions/1")["id"] == int.from_bytes(data[:5])


@pytest.mark.parametrize("name", FORMATS)
async def test_a_value_comes_back_with_asyncio(rest, subject, name):
    module, writing, reading, value = FORMATS[name]
    one, other = (client_of(rest, confluent.AsyncSchemaRegistryClient) for _ in range(2))
    serialize = await getattr(module, f"Async{name}Serializer")(**writing, **one)
    deserialize = await getattr(module, f"Async{name}Deserializer")(**reading, **other)
    assert await deserialize(await serialize(value, context(subject)), context(subject)) == value


def test_protobuf_as_text_and_as_a_descriptor_share_a_version(rest, subject):
    data = protobuf.ProtobufSerializer(Date, **client_of(rest))(Date(day=1), context(subject))
    text = rest("GET", f"/subjects/{subject}-value/versions/1")["schema"]
    assert "message Date {\n  int32 year = 1;" in text
    as_java_sends_it = f"// A comment.\n{text.replace('  ', '')}"
    schema_id = rest.register(f"{subject}-value", as_java_sends_it, schemaType="PROTOBUF")
    assert schema_id == int.from_bytes(data[:5])
