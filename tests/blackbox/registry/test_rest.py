import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.blackbox.registry.rest import record


def test_a_schema_has_one_id_and_a_version_in_each_subject(rest, subject):
    schema, odd = record("a", name=subject.replace("-", "_")), f"{subject}/{{a b}}%.proto"
    schema_id = rest.register(subject, schema)
    assert rest.register(subject, json.dumps(json.loads(schema), indent=2)) == schema_id
    assert rest.register(odd, schema) == schema_id
    assert rest("GET", f"/subjects/{subject}/versions/") == [1]
    assert rest("GET", f"/subjects?subjectPrefix={subject}") == [subject, odd]
    assert rest("GET", f"/subjects?subjectPrefix={subject}&offset=1&limit=1") == [odd]
    assert rest("GET", f"/schemas/ids/{schema_id}/subjects") == [subject, odd]
    assert rest("GET", f"/schemas/ids/{schema_id}/versions")[0] == {
        "subject": subject,
        "version": 1,
    }

    latest = rest("GET", f"/subjects/{subject}/versions/latest")
    assert (latest["subject"], latest["version"], latest["id"]) == (subject, 1, schema_id)
    assert rest("POST", f"/subjects/{subject}", schema=schema) == latest
    by_id = rest("GET", f"/schemas/ids/{schema_id}")
    assert by_id == rest("GET", f"/schemas/guids/{latest['guid']}")
    assert json.loads(by_id["schema"]) == json.loads(schema)
    assert rest("GET", f"/subjects/{subject}/versions/1/schema") == json.loads(schema)


def test_errors_have_confluents_codes(rest, subject):
    rest.register(subject, record("a"))
    versions = f"/subjects/{subject}/versions"
    dangling = [{"name": "n", "subject": "nowhere", "version": 1}]
    for code, method, path, body in [
        (40401, "GET", "/subjects/nowhere/versions", {}),
        (40401, "POST", "/subjects/nowhere", {"schema": '"int"'}),
        (40402, "GET", f"{versions}/2", {}),
        (40402, "POST", f"/compatibility{versions}/2", {"schema": '"int"'}),
        (40403, "GET", "/schemas/ids/999999", {}),
        (40403, "POST", f"/subjects/{subject}", {"schema": '"int"'}),
        (40408, "GET", f"/config/{subject}", {}),
        (40409, "GET", f"/mode/{subject}", {}),
        (409, "POST", versions, {"schema": record("b")}),
        (409, "POST", versions, {"schema": "{}", "schemaType": "JSON"}),
        (42201, "POST", versions, {"schema": "{"}),
        (42201, "POST", versions, {"schema": 5}),
        (42201, "POST", versions, {"schema": "{}", "schemaType": "XML"}),
        (42201, "POST", versions, {"schema": record("a"), "references": dangling}),
        (42202, "GET", f"{versions}/0", {}),
        (42203, "PUT", "/config", {"compatibility": "SIDEWAYS"}),
        (42203, "PUT", "/config", {"alias": "other"}),
        (42204, "PUT", "/mode", {"mode": "OFF"}),
        (42205, "POST", versions, {"schema": record("a", "b="), "id": 999}),
        (42208, "POST", "/subjects/:.context:name/versions", {"schema": '"int"'}),
        (42209, "POST", versions, {"schema": record("a" * (1 << 20))}),
        (404, "GET", "/associations/resources/-/topic", {}),
    ]:
        assert rest.error(method, path, **body) == code, (method, path)
    assert rest.http.post(versions, content=b"{").status_code == 400
    assert rest("GET", versions) == [1]


@pytest.mark.parametrize(
    ("level", "accepted"),
    [
        ("NONE", "abcd"),
        ("BACKWARD", "abc"),
        ("BACKWARD_TRANSITIVE", "ac"),
        ("FORWARD", "abcd"),
        ("FORWARD_TRANSITIVE", "abd"),
        ("FULL", "abc"),
        ("FULL_TRANSITIVE", "a"),
    ],
)
def test_levels(rest, subject, level, accepted):
    rest.register(subject, record("x"))
    rest.register(subject, record("x=", "y="))
    assert rest("PUT", f"/config/{subject}", compatibility=level.lower()) == {
        "compatibility": level
    }
    proposals = {"a": ("x", "z="), "b": ("x", "y"), "c": ("y=",), "d": ("x", "z")}
    path = f"/compatibility/subjects/{subject}/versions?verbose=true"
    for name, fields in proposals.items():
        answer = rest("POST", path, schema=record(*fields))
        assert answer["is_compatible"] == (name in accepted) == (not answer["messages"]), name


def test_deleting(rest, subject):
    first, second = (record("a", *more, name=subject.replace("-", "_")) for more in ((), ("b=",)))
    ids = [rest.register(subject, each) for each in (first, second)]
    path = f"/subjects/{subject}"
    assert rest.error("DELETE", f"{path}/versions/2?permanent=true") == 40407
    assert rest("DELETE", f"{path}/versions/latest") == 2
    assert rest.error("DELETE", f"{path}/versions/2") == 40406
    assert rest("GET", f"{path}/versions") == [1]
    assert rest("GET", f"{path}/versions?deleted=true") == [1, 2]
    assert rest("GET", f"/schemas/ids/{ids[1]}")
    assert rest.register(subject, second) == ids[1]

    assert rest.error("DELETE", f"{path}?permanent=true") == 40405
    assert rest("DELETE", path) == [1, 3]
    assert rest.error("DELETE", path) == 40404
    assert subject not in rest("GET", "/subjects")
    assert subject in rest("GET", "/subjects?deletedOnly=true")
    assert rest("DELETE", f"{path}?permanent=true") == [1, 2, 3]
    assert rest.error("GET", f"/schemas/ids/{ids[0]}") == 40403
    assert rest.register(subject, first) > max(ids)
    assert rest("GET", f"{path}/versions") == [1]


def test_a_reference_keeps_its_target(rest, subject):
    rest.register(f"{subject}-part", record("a", name="Part"))
    references = [{"name": "Part", "subject": f"{subject}-part", "version": -1}]
    schema_id = rest.register(subject, '["null", "Part"]', references=references)
    assert rest("GET", f"/schemas/ids/{schema_id}")["references"][0]["version"] == 1
    assert rest("GET", f"/subjects/{subject}-part/versions/1/referencedby") == [schema_id]
    assert rest.error("DELETE", f"/subjects/{subject}-part") == 42206
    rest("DELETE", f"/subjects/{subject}")
    rest("DELETE", f"/subjects/{subject}-part")
    assert rest.error("DELETE", f"/subjects/{subject}-part?permanent=true") == 42206


def test_references_are_bounded(rest, subject):
    rest("PUT", f"/config/{subject}", compatibility="NONE")
    references = []
    for version in range(1, 102):
        rest.register(subject, record(name=f"R{version}"), references=references)
        references = [{"name": "previous", "subject": subject, "version": version}]
    path = f"/subjects/{subject}/versions"
    assert rest.error("POST", path, schema='"int"', references=references) == 42201


def test_normalising(rest, subject):
    one, other = '{"type": "string", "title": "t"}', '{"title": "t", "type": "string"}'
    schema_id = rest.register(subject, one, schemaType="JSON")
    assert rest.error("POST", f"/subjects/{subject}", schema=other, schemaType="JSON") == 40403
    found = rest("POST", f"/subjects/{subject}?normalize=true", schema=other, schemaType="JSON")
    assert found["id"] == schema_id
    rest("PUT", f"/config/{subject}", normalize=True)
    assert rest.register(subject, other, schemaType="JSON") == schema_id
    assert rest("DELETE", f"/config/{subject}") == {
        "compatibilityLevel": "BACKWARD",
        "normalize": True,
    }


def test_modes(rest, subject):
    path, schema_id = f"/subjects/{subject}/versions", rest.register(subject, record("a"))
    rest("PUT", f"/mode/{subject}", mode="READONLY")
    assert rest.register(subject, record("a")) == schema_id
    assert rest.error("POST", path, schema=record("a", "b=")) == 42205
    assert rest.error("DELETE", f"/subjects/{subject}") == 42205
    assert rest.error("PUT", f"/mode/{subject}", mode="IMPORT") == 42205
    rest("PUT", f"/mode/{subject}?force=true", mode="IMPORT")
    assert rest.error("POST", path, schema='"long"', id=schema_id) == 42205
    assert rest.register(subject, '"long"', id=5000, version=7) == 5000
    assert rest("DELETE", f"/mode/{subject}") == {"mode": "IMPORT"}
    assert rest.register(subject, '["long", "boolean"]') > 5000
    assert rest("GET", path) == [1, 7, 8]


def test_rules_and_metadata_carry_over(rest, subject):
    extras = {"metadata": {"properties": {"major": "1"}}, "ruleSet": {"domainRules": []}}
    first = rest.register(subject, record("a"), **extras)
    assert rest.register(subject, record("a")) == first
    second = rest.register(subject, record("a", "b="))
    found = rest("GET", f"/subjects/{subject}/metadata?key=major&value=1")
    assert found["id"] == second and extras.items() <= found.items()


def test_writers_at_once_share_the_ids_of_equal_schemas(rest, subject):
    def register(n):
        return rest.register(subject, record(f"{subject.replace('-', '_')}{n % 5}="))

    with ThreadPoolExecutor(10) as threads:
        ids = list(threads.map(register, range(20)))
    assert len(set(ids)) == 5 and ids == ids[:5] * 4


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://elsewhere.example"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Host": "rebound.example"},
    ],
    ids=str,
)
def test_pages_are_refused(rest, headers):
    assert rest.http.get("/subjects", headers=headers).status_code == 403
