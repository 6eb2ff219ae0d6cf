"""What the broker does with schema ids in records: validating, and decoding."""

import json

from harness.batches import Record, batch
from protocol.errors import ErrorCode
from tests.blackbox.registry.rest import framed, record
from tests.broker.admin.api import Api
from tests.broker.cli.running import Commands


def test_a_topic_can_refuse_records_of_other_subjects(rest, client, create_topic):
    topic = create_topic(config={"cordwood.value.schema.validation": True})
    own, keys = (
        rest.register(f"{topic}-value", record("own")),
        rest.register(f"{topic}-key", '"int"'),
    )
    client.produce(topic, Record(b"any key", framed(own)), Record(b"tombstone", None))

    for codec in ("none", "zstd"):
        records = (framed(own, bytes(200)), framed(keys), b"plain", b"")
        refused = client.try_produce(topic, batch(*records, codec=codec))
        assert refused.error_code == ErrorCode.INVALID_RECORD
        assert [each.batch_index for each in refused.record_errors] == [1, 2, 3]
        assert f"id {keys}, which is no version of {topic}-value" in refused.error_message

    client.alter_topic(topic, {"cordwood.key.schema.validation": True})
    assert client.try_produce(topic, batch(Record(b"any key", None))).error_code
    client.produce(topic, Record(framed(keys), None))
    rest("DELETE", f"/subjects/{topic}-key")
    assert client.try_produce(topic, batch(Record(framed(keys), None))).error_code
    assert client.end_offset(topic) == 3


def test_the_admin_api_decodes_and_searches(broker, rest, client, topic):
    def found(query):
        return Api(broker).get(f"topics/{topic}/records?decode=true&{query}")["records"]

    own, name = rest.register(f"{topic}-value", record("Amount")), rest.register(topic, '"string"')
    values = [framed(own, b""), framed(2**30), b"plain 42", framed(own, b"\x56")]
    client.produce(topic, Record(framed(name, b"\x02k"), framed(own, b"\x54")), *values)

    first, *others = found("")
    assert first["key_decoded"] == {"schema_id": name, "format": "AVRO", "json": '"k"'}
    assert first["value_decoded"] == {"schema_id": own, "format": "AVRO", "json": '{"Amount":42}'}
    assert "does not fit" in others[0]["value_decoded"]["error"]
    assert others[1]["value_decoded"] is others[2]["value_decoded"] is None
    for query, offsets in {
        "contains=42": [0, 3],
        "contains=amount&ignore_case=true&order=newest": [4, 0],
        "key=%22k%22": [0],
    }.items():
        assert [each["offset"] for each in found(query)] == offsets
    clipped = found("limit=1&clip=5")[0]["value_decoded"]
    assert (clipped["json"], clipped["clipped"]) == ('{"Amo', True)


def test_the_admin_api_shows_subjects(broker, rest, topic):
    api = Api(broker)
    rest.register(f"{topic}-value", record("amount"))
    rest.register(f"{topic}-value", record("amount", "tax="))
    assert f"{topic}-value" in [each["name"] for each in api.get("subjects")["subjects"]]
    described = api.get(f"subjects/{topic}-value")
    assert (described["latest_version"], described["compatibility"]) == (2, "BACKWARD")
    assert '\n      "name": "tax",\n' in described["versions"][1]["text"]
    assert api.send("GET", "subjects/nowhere").refusal == (404, "NOT_FOUND")


def test_commands(broker, rest, topic, tmp_path):
    run, subject = Commands(broker), f"{topic}-value"
    run.environment["CORDWOOD_REGISTRY"] = rest.url
    (part := tmp_path / "part.avsc").write_text(record("n", name="Part"), encoding="utf-8-sig")
    run("schemas", "register", f"{topic}-part", part)
    whole = ["-", "--format", "avro", "-r", f"Part={topic}-part"]
    added = run.json(
        "schemas", "register", subject, *whole, stdin='{"type":"array","items":"Part"}'
    )
    listed = {"subject": subject, "format": "AVRO", "version": 1, "id": added["id"]}
    assert listed in run.json("schemas", "list") and subject in run("schemas", "list")
    assert json.loads(run("schemas", "show", subject)) == {"type": "array", "items": "Part"}
    assert "array cannot be read as record Part" in run("schemas", "check", subject, part, status=1)
    assert "is compatible" in run("schemas", "check", f"{topic}-part", part)

    run("produce", topic, "--subject", subject, "--key", "k", '[{"n": 1}]')
    refusal = run("produce", topic, "--subject", subject, '[{"n": "x"}]', status=1)
    assert 'at /0/n, "x" is not a valid int' in refusal
    assert "takes JSON" in run("produce", topic, "--subject", subject, "plain", status=1)
    run("produce", topic, "plain")
    assert run("consume", topic) == '0\t0\tk\t[{"n":1}]\n0\t1\tnull\tplain\n'
    lines = run("consume", topic, "--json")
    assert json.loads(lines.splitlines()[0])["value_decoded"] == [{"n": 1}]
    run("produce", topic, "--from-json", stdin=lines)
    assert run("consume", topic, "--values").split() == ['[{"n":1}]', "plain"] * 2

    assert "array" in run("schemas", "show", subject, "--version", "latest")
    guess = f"Did you mean '{subject}'?"
    assert guess in run("produce", topic, "--subject", subject[:-1], "[]", status=1)
    assert guess in run("schemas", "delete", subject[:-1], status=1)
    assert guess in run("schemas", "check", subject[:-1], part, with_errors=True)
    assert "holds the registry's schemas" in run("topics", "delete", "_schemas", status=1)
    assert "--registry right" in run("schemas", "list", "--registry", f"{rest.url}/x", status=1)
    with_tls = rest.url.replace("http:", "https:")
    assert "http:// if not" in run("schemas", "list", "--registry", with_tls, status=3)

    assert run.json("schemas", "delete", subject, "--yes")["versions"] == [1]
    assert "Permanently deleted 1 version" in run("schemas", "delete", subject, "--permanent")
    assert "There is no subject" in run("schemas", "show", subject, status=1)
    assert "Cannot reach" in run("schemas", "list", "--registry", broker.bootstrap, status=3)
