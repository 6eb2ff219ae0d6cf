"""The topic `_schemas`."""

import json

from harness.batches import Record
from harness.waiting import wait_until
from tests.blackbox.registry.rest import Rest, record, with_registry
from tests.broker.admin.api import Api


def stored(subject, version, schema_id, schema, key_order=sorted, **more):
    key = {"keytype": "SCHEMA", "subject": subject, "version": version, "magic": 1}
    value = {"subject": subject, "version": version, "id": schema_id, "schema": schema, **more}
    return Record(
        json.dumps({k: key[k] for k in key_order(key)}).encode(), json.dumps(value).encode()
    )


def test_the_records_are_those_of_other_registries(broker, rest, subject):
    schema_id = rest.register(subject, '"int"')
    rest("PUT", f"/config/{subject}", compatibility="FULL")
    rest("DELETE", f"/subjects/{subject}")
    written = [
        (each.key.decode().replace(subject, "S"), each.value and json.loads(each.value))
        for each in broker.connect().fetch_all("_schemas")[-4:]
    ]
    schema = {
        "subject": subject,
        "version": 1,
        "id": schema_id,
        "schema": '"int"',
        "deleted": False,
    }
    assert written == [
        ('{"keytype":"SCHEMA","subject":"S","version":1,"magic":1}', schema),
        ('{"keytype":"CONFIG","subject":"S","magic":0}', {"compatibilityLevel": "FULL"}),
        ('{"keytype":"CONFIG","subject":"S","magic":0}', None),
        (
            '{"keytype":"DELETE_SUBJECT","subject":"S","magic":0}',
            {"subject": subject, "version": 1},
        ),
    ]


def test_another_registrys_topic_keeps_its_ids_through_compaction_and_a_crash(start_broker):
    broker = start_broker(with_registry() | {"cordwood.testing": True})
    rest, client = Rest(broker), broker.connect()
    client.metadata(["_schemas"], create=True)  # as a producer would
    client.wait_for_leaders("_schemas")
    client.produce(
        "_schemas",
        Record(b'{"keytype":"NOOP","magic":0}', None),
        stored("kept", 1, 40, json.dumps(json.loads(record("a")), sort_keys=True)),
        Record(b"no JSON", b"at all"),
        stored(":.context:kept", 1, 40, '"string"'),
        stored("emptied", 1, 39, '"long"', deleted=True),
        Record(stored("emptied", 1, 39, "").key, b""),
        stored("gone", 3, 41, '"int"', deleted=True),
        Record(b'{"keytype":"CONFIG","subject":null,"magic":0}', b'{"compatibilityLevel":"FULL"}'),
    )
    assert rest.register("kept", record("a")) == 40
    assert rest("DELETE", "/subjects/gone?permanent=true") == [3]

    def is_compacted():
        Api(broker).post("topics/_schemas/compact")
        Api(broker).post("clock", advance_ms=2 * 86_400_000)
        return not any(b"gone" in each.key for each in client.fetch_all("_schemas"))

    wait_until(is_compacted, "the tombstones to go")
    broker.restart(kill=True)
    assert rest("GET", "/subjects?deleted=true") == ["kept"]
    assert rest("GET", "/config") == {"compatibilityLevel": "FULL"}
    assert rest.register("new", '"long"') == 42

    broker.connect().alter_topic("_schemas", {"cleanup.policy": "delete"})
    assert rest.error("POST", "/subjects/more/versions", schema='"int"') == 50001
