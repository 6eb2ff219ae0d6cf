import json
import random

import jsonschema
import pytest

from broker.registry.formats.schema import Invalid, parse, problems_reading

DRAFT_4 = {"$schema": "http://json-schema.org/draft-04/schema#"}
LATEST = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
TEXT, WHOLE = {"type": "string"}, {"type": "integer"}


def schema(document, **references):
    return parse("JSON", json.dumps(document), references)


def opened(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def closed(*required, **properties):
    return opened(*required, **properties) | {"additionalProperties": False}


def tree(leaf):
    return closed(leaf=leaf, children={"type": "array", "items": {"$ref": "#"}})


def tagged(*tags):
    return {"oneOf": [opened("tag", tag={"const": tag}) for tag in tags]}


@pytest.mark.parametrize(
    ("reader", "writer", "problem"),
    [
        (closed(a=TEXT, b=TEXT), closed(a=TEXT), None),
        (closed(a=TEXT), closed(a=TEXT, b=TEXT), "at /b, a value can be written, and none is"),
        (opened(a=TEXT), opened(a=TEXT, b=TEXT), None),
        (opened(a=TEXT, b=TEXT), opened(a=TEXT), 'has no "additionalProperties": false'),
        (closed("a", a=TEXT), closed(a=TEXT), "'a' is required"),
        ({"type": "number"}, WHOLE, None),
        (WHOLE, {"type": "number"}, "number can be written"),
        (WHOLE | {"minimum": 1}, WHOLE | {"exclusiveMinimum": 0}, None),
        ({"minimum": 0}, DRAFT_4 | {"minimum": 0, "exclusiveMinimum": True}, None),
        ({"enum": ["a", "b"]}, {"const": "a"}, None),
        ({"enum": ["a"]}, {"enum": ["a", "b"]}, '"b" can be written'),
        ({"oneOf": [{"type": "null"}, TEXT]}, {"type": ["string", "null"]}, None),
        (tagged("a", "b", "c"), tagged("a", "b"), None),
        ({"oneOf": [opened("a"), opened("b")]}, opened("a"), "cannot be decided whether only one"),
        (TEXT | {"pattern": "a+"}, TEXT | {"pattern": "aa+"}, "cannot be decided whether pattern"),
        (tree({"type": "number"}), tree(WHOLE), None),
        ({"contains": True}, {"type": "array"}, "whether contains is met"),
        (tree(WHOLE), tree({"type": "number"}), "at /leaf"),
        (closed(a=TEXT) | {"title": "New"}, closed(a=TEXT | {"description": "x"}), None),
        (LATEST | {"prefixItems": [TEXT]}, {"items": [TEXT, WHOLE]}, None),
        (LATEST | {"unevaluatedProperties": False}, opened(), "cannot be decided"),
        (LATEST | {"$dynamicAnchor": "a", "items": {"$dynamicRef": "#a"}}, {}, "not followed"),
        ({"pattern": "^(a+)+$"}, {"const": "a" * 5000 + "b"}, "can be written"),
    ],
    ids=lambda each: str(each)[:20],
)
def test_rules(reader, writer, problem):
    found = problems_reading(schema(reader), schema(writer))
    assert [problem in each for each in found] == [True] if problem else not found


@pytest.mark.parametrize(
    "document",
    [
        5,
        {"type": "text"},
        {"$ref": "#"},
        {"$ref": "#/nowhere"},
        {"$ref": "#/x", "x": {"type": 5}},
        {"$ref": "#/x", "x": 5},
        {"$ref": "elsewhere.json"},
        DRAFT_4 | {"$ref": 5},
    ],
    ids=str,
)
def test_what_is_no_schema_is_refused(document):
    with pytest.raises(Invalid):
        schema(document)


def test_a_ref_is_never_read_from_a_file(tmp_path):
    (path := tmp_path / "other.json").write_text("{}")
    with pytest.raises(Invalid, match="is not in the schema or its references"):
        schema({"$ref": path.as_uri()})


@pytest.mark.parametrize("own_id", [{}, {"$id": "urn:shop:order"}, {"$id": "shop/order.json"}])
def test_a_change_in_a_reference_counts(own_id):
    document = closed(n={"$ref": "n.json#/definitions/n"}) | own_id
    whole, any_number = (
        schema(document, **{"n.json": schema({"definitions": {"n": {"type": kind}}})})
        for kind in ("integer", "number")
    )
    assert problems_reading(whole, any_number) and not problems_reading(any_number, whole)
    with pytest.raises(Invalid, match=r"at /n, 1\.5 is not of type"):
        whole.encode({"n": 1.5})


def test_a_comparison_that_would_not_end_is_refused():
    def doubling(kind):
        levels = {f"d{i}": {"allOf": [{"$ref": f"#/definitions/d{i + 1}"}] * 2} for i in range(60)}
        return schema({"$ref": "#/definitions/d0", "definitions": levels | {"d60": kind}})

    (problem,) = problems_reading(doubling(WHOLE), schema({"const": 1}))
    assert problem.startswith("it cannot be decided: it takes more than")


def test_a_library_that_would_take_hours_is_stopped(monkeypatch):
    monkeypatch.setattr("broker.registry.formats.schema.MAX_SECONDS", 0.1)
    with pytest.raises(Invalid, match=r"more than 0\.1 seconds"):
        schema(DRAFT_4 | {"enum": [{"a": n} for n in range(60_000)]})


SCALARS = [None, True, 0, 1, 2, 1.5, "", "a", "ab"]
VALUES = [
    *SCALARS,
    [],
    {},
    *([each] for each in SCALARS),
    *([a, b] for a in (1, "a") for b in (1, "a", None)),
    *({key: each} for key in ("a", "b", "ab") for each in (*SCALARS, {}, {"a": 1})),
    *({"a": a, "b": b} for a in (1, "a") for b in (1, "a")),
]
TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"]


def keyword(dice, depth):
    def inner(recursing=False):
        if recursing and dice.random() < 0.15:
            return {"$ref": "#"}
        return generated(dice, depth - 1) if dice.random() < 0.85 else dice.random() < 0.5

    name = dice.choice("ab")
    sizes = [f"{end}{what}" for end in ("min", "max") for what in ("Length", "Items", "Properties")]
    bounds = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"]
    choices = [
        lambda: {"type": dice.choice(TYPES)},
        lambda: {"type": dice.sample(TYPES, 2)},
        lambda: {"enum": dice.sample(VALUES[:14], 2)},
        lambda: {dice.choice(sizes + bounds): dice.randrange(3)},
        lambda: dice.choice([{"multipleOf": 2}, {"pattern": name}, {"uniqueItems": True}]),
        lambda: dice.choice([{"required": [name]}, {"dependentRequired": {"a": ["b"]}}]),
    ]
    of_members = ["additionalProperties", "items", "contains", "propertyNames"]
    if depth:
        choices += [
            lambda: {"properties": {name: inner(True)}},
            lambda: {"patternProperties": {name: inner(True)}},
            lambda: {dice.choice(of_members): inner(True)},
            lambda: {dice.choice(["unevaluatedProperties", "unevaluatedItems"]): inner()},
            lambda: {"prefixItems": [inner(True)]},
            lambda: {dice.choice(["anyOf", "oneOf"]): [inner(), inner()]},
            lambda: dice.choice([{"allOf": [inner(), inner()]}, {"not": inner()}]),
            lambda: {"if": inner(), "then": inner(), "else": inner()},
            lambda: {"dependentSchemas": {name: inner()}},
        ]
    return dice.choice(choices)()


def generated(dice, depth):
    return {k: v for _ in range(dice.randint(1, 3)) for k, v in keyword(dice, depth).items()}


def changed(dice, node):
    """With one keyword added, replaced or removed, at any depth."""
    if isinstance(node, list) and isinstance(node[0], dict):
        return [changed(dice, node[0]), *node[1:]]
    if not (isinstance(node, dict) and node):
        return node
    key = dice.choice(list(node))
    if key in ("properties", "patternProperties", "dependentSchemas"):
        return node | {key: {name: changed(dice, each) for name, each in node[key].items()}}
    if key not in ("enum", "dependentRequired") and dice.random() < 0.5:
        return node | {key: changed(dice, node[key])}
    rest = {name: each for name, each in node.items() if name != key}
    return dice.choice([rest, node | keyword(dice, 1)])


def check_families(seeds):
    compatible = 0
    for seed in seeds:
        dice = random.Random(seed)
        first = generated(dice, 2)
        family = [each | LATEST for each in (first, changed(dice, first), generated(dice, 1))]
        parsed = [schema(each) for each in family]
        validators = [jsonschema.Draft202012Validator(each) for each in family]
        for read, written in ((0, 1), (1, 0), (0, 2), (2, 0)):
            if family[read] != family[written] and not problems_reading(
                parsed[read], parsed[written]
            ):
                compatible += 1
                for value in filter(validators[written].is_valid, VALUES):
                    assert validators[read].is_valid(value), (family[read], family[written], value)
    return compatible


def test_a_validator_accepts_whatever_is_called_compatible():
    assert check_families(range(100)) > 50
