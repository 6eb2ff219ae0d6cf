"""Whether every value that one JSON Schema allows is allowed by another.

No method decides that for all schemas. This one looks for a proof, keyword by keyword, and where it
finds none it says which keyword stood in the way. What is written is described by a list of nodes,
all of which hold. Leaving one of them out only allows more, so it never makes a proof wrong.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from broker.registry.formats import json_bounds
from broker.registry.formats.json_graph import ANYTHING, NOTHING, Node, Validator, applying
from broker.registry.formats.schema import Steps, dump_json

Nodes = Sequence[Node]

_CONTAINS = ("contains", "minContains", "maxContains")
_UNEVALUATED = {"array": "unevaluatedItems", "object": "unevaluatedProperties"}


class Comparison:
    def __init__(self) -> None:
        self._steps = Steps()
        self._validator = Validator(self._steps)
        self._assumed: dict[object, None] = {}

    def problem(self, written: Nodes, reader: Node, path: str) -> str | None:
        if not reader or any(self._same(each, reader) for each in written):
            return None
        written = self._flattened(written)
        claim = (frozenset(written), reader)
        return self._assuming(claim, lambda: next(self._problems(written, reader, path), None))

    def _assuming(self, claim: object, refute: Callable[[], str | None]) -> str | None:
        """A schema recurs only inside a value, so a claim may be used in its own proof."""
        self._steps.take()
        if claim in self._assumed:
            return None
        before = len(self._assumed)
        self._assumed[claim] = None
        if problem := refute():
            while len(self._assumed) > before:  # these may have rested on it
                self._assumed.popitem()
        return problem

    def _same(self, one: Any, other: Any) -> bool:
        if one is other:
            return True
        if isinstance(one, Node) and isinstance(other, Node):
            differs = lambda: None if self._same(dict(one), dict(other)) else "differs"  # noqa: E731
            return not self._assuming((one, other), differs)
        if isinstance(one, dict) and isinstance(other, dict):
            return one.keys() == other.keys() and all(self._same(one[k], other[k]) for k in one)
        if isinstance(one, list) and isinstance(other, list):
            return len(one) == len(other) and all(map(self._same, one, other))
        return type(one) is type(other) and one == other

    def _flattened(self, nodes: Nodes) -> list[Node]:
        """Without `allOf`, which would bring back a node that has been split into cases."""
        found, pending = dict[Node, None](), list(nodes)
        for node in pending:  # which grows
            self._steps.take()
            if node and node not in found:
                found[node] = None
                pending += node.get("allOf", ())
        return list(filter(None, (_without(e, "allOf") if "allOf" in e else e for e in found)))

    def _values(self, written: Nodes) -> list[object] | None:
        """All that can be written, if the writer lists it."""
        kinds = json_bounds.kinds(written)
        lists = [[each["const"]] if "const" in each else each.get("enum") for each in written]
        lists.append([None, False, True] if kinds <= {"null", "boolean"} else None)
        if (values := next((each for each in lists if each is not None), None)) is None:
            return None
        return [v for v in values if all(self._validator.accepts(each, v) for each in written)]

    def _cases(self, written: Nodes) -> list[list[Node]]:
        """Splits what is written at its first choice, or else by type. Empty if it cannot."""
        for node in written:
            for key in ("anyOf", "oneOf"):
                if key in node:
                    rest = [each for each in written if each is not node]
                    rest.append(_without(node, key))
                    return [[*rest, *_branch(node[key], i, key)] for i in range(len(node[key]))]
        kinds = json_bounds.kinds(written)
        names = sorted(kinds - {"integer"} if "number" in kinds else kinds)
        return [[*written, json_bounds.OF_TYPE[name]] for name in names] if names[1:] else []

    def _problems(self, written: Nodes, reader: Node, path: str) -> Iterator[str]:
        where = f"at {path or '/'},"
        if (values := self._values(written)) is not None:
            for value in values:
                if not self._validator.accepts(reader, value):
                    yield f"{where} {dump_json(value)[:100]} can be written, and is not allowed"
            return
        if reader is NOTHING and not any(each.keys() & {"anyOf", "oneOf"} for each in written):
            yield f"{where} a value can be written, and none is allowed"
        if reader.keys() == {"allOf"} or not (cases := self._cases(written)):
            yield from self._keyword_problems(written, reader, path)
        else:
            yield from filter(None, (self.problem(case, reader, path) for case in cases))

    def _keyword_problems(self, written: Nodes, reader: Node, path: str) -> Iterator[str]:
        where, kinds = f"at {path or '/'},", json_bounds.kinds(written)
        yield from filter(None, (self.problem(written, e, path) for e in reader.get("allOf", ())))
        yield from (f"{where} {each}" for each in json_bounds.problems(written, reader))
        if "object" in kinds:
            yield from filter(None, self._object_problems(written, reader, path))
        if "array" in kinds:
            yield from filter(None, self._array_problems(written, reader, path))
        yield from filter(None, self._logic_problems(written, reader, path))
        for key in (_UNEVALUATED[kind] for kind in kinds & _UNEVALUATED.keys()):
            if reader.get(key):
                yield f"{where} it cannot be decided whether {key} is met"
        if "array" in kinds and "contains" in reader:
            held = ([each.get(key) for key in _CONTAINS] for each in (reader, *written))
            if not any(map(partial(self._same, next(held)), held)):
                yield f"{where} it cannot be decided whether contains is met"

    def _object_problems(self, written: Nodes, reader: Node, path: str) -> Iterator[str | None]:
        wanted: Any
        names = dict.fromkeys(n for each in (reader, *written) for n in each.get("properties", ()))
        for name in names:
            member = _member(written, name)
            for wanted in applying(reader, name):
                problem = self.problem(member, wanted, f"{path}/{name}")
                if problem and not any(member) and name in reader.get("properties", ()):
                    problem += ', since the writer has no "additionalProperties": false'
                yield problem
        # A name that neither lists may match any pattern, or none.
        patterns = reader.get("patternProperties", {})
        for pattern, wanted in (*patterns.items(), (None, reader.get("additionalProperties"))):
            if wanted:
                options = [_unlisted(each, pattern, patterns) for each in written] or [[ANYTHING]]
                check = partial(self.problem, reader=wanted, path=f"{path}/{pattern or '*'}")
                problems = [
                    next(filter(None, (check([e]) for e in each)), None) for each in options
                ]
                yield problems[0] if all(problems) else None
        if wanted := reader.get("propertyNames"):
            given = [each["propertyNames"] for each in written if "propertyNames" in each]
            yield self.problem([*given, json_bounds.OF_TYPE["string"]], wanted, f"{path}/(names)")
        for name, wanted in reader.get("dependentSchemas", {}).items():
            if NOTHING not in _member(written, name):
                given = [each.get("dependentSchemas", {}).get(name, ANYTHING) for each in written]
                yield self.problem([*written, *given], wanted, path)

    def _array_problems(self, written: Nodes, reader: Node, path: str) -> Iterator[str | None]:
        listed = max(len(each.get("prefixItems", ())) for each in (reader, *written))
        longest = min((each.get("maxItems", listed + 1) for each in written), default=listed + 1)
        for index in range(int(min(listed + 1, longest))):
            items = [_item(each, index) for each in written]
            if NOTHING in items:
                return
            place = f"{path}/{index if index < listed else 'items'}"
            yield self.problem(items, _item(reader, index), place)

    def _logic_problems(self, written: Nodes, reader: Node, path: str) -> Iterator[str | None]:
        where = f"at {path or '/'},"
        for key in reader.keys() & {"anyOf", "oneOf"}:
            branches = reader[key]
            fit = next((b for b in branches if not self.problem(written, b, path)), None)
            if fit is None:
                near = next((b for b in branches if not self._apart(written, [b])), branches[0])
                yield f"{self.problem(written, near, path)}, and no other branch of {key} fits"
            elif key == "oneOf":
                others = list(branches)
                others.remove(fit)
                if not all(self._apart(written, [each]) for each in others):
                    yield f"{where} it cannot be decided whether only one branch of oneOf fits"
        if "not" in reader and not self._apart(written, [reader["not"]]):
            yield f'{where} it cannot be decided whether "not" is met'
        if "if" in reader:
            test = reader["if"]
            alike = [each for each in written if self._same(each.get("if"), test)]
            if not self._apart(written, [test]):
                given = [*written, test, *(each.get("then", ANYTHING) for each in alike)]
                yield self.problem(given, reader.get("then", ANYTHING), path)
            if self.problem(written, test, path):
                given = [*written, *(each.get("else", ANYTHING) for each in alike)]
                yield self.problem(given, reader.get("else", ANYTHING), path)

    def _apart(self, one: Nodes, other: Nodes, depth: int = 0) -> bool:
        """Whether it can be shown that no value meets both."""
        both = self._flattened([*one, *other])
        if self._values(both) == [] or json_bounds.is_empty(both):
            return True
        if any(not self.problem(other, each["not"], "") for each in one if "not" in each):
            return True
        if depth > 3:
            return False
        if cases := self._cases(both):
            return all(self._apart(case, [], depth + 1) for case in cases)
        return json_bounds.kinds(both) == {"object"} and any(
            self._apart(_member(both, name), [], depth + 1)
            for each in both
            for name in each.get("required", ())
        )


def _without(node: Node, key: str) -> Node:
    """Made once, so that a claim about it is recognised when it recurs."""
    if key not in node.derived:
        # What counts as unevaluated depends on the keyword that goes.
        gone = (key, *_UNEVALUATED.values())
        node.derived[key] = Node({name: each for name, each in node.items() if name not in gone})
    return node.derived[key]


def _branch(branches: Nodes, index: int, key: str) -> list[Node]:
    others = [*branches[:index], *branches[index + 1 :]] if key == "oneOf" else []
    return [branches[index], *(o.derived.setdefault("negated", Node({"not": o})) for o in others)]


def _member(nodes: Nodes, name: str) -> list[Node]:
    return [each for node in nodes for each in applying(node, name)]


def _unlisted(node: Node, pattern: str | None, patterns: dict[str, Node]) -> list[Node]:
    """One of these holds for an unlisted name that matches `pattern`, or none of `patterns`."""
    own = node.get("patternProperties", {})
    if pattern in own:
        return [own[pattern]]
    possible = [each for key, each in own.items() if pattern or key not in patterns]
    return [*possible, node.get("additionalProperties", ANYTHING)]


def _item(node: Node, index: int) -> Node:
    listed = node.get("prefixItems", ())
    item: Node = listed[index] if index < len(listed) else node.get("items", ANYTHING)
    return item
