"""Turns a JSON Schema of any draft into linked nodes in the terms of draft 2020-12.

A node has only the keywords that constrain values. A `$ref` becomes an `allOf` of its target, which
must be in the schema itself or in one of its references: nothing is ever fetched.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any

import jsonschema
import re2
from jsonschema.exceptions import ValidationError, best_match
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import specification_with

from broker.registry.formats.schema import Invalid, Steps, as_invalid

_DRAFTS: dict[str, Any] = {
    "draft-04": jsonschema.Draft4Validator,
    "draft-06": jsonschema.Draft6Validator,
    "draft-07": jsonschema.Draft7Validator,
    "2019-09": jsonschema.Draft201909Validator,
    "2020-12": jsonschema.Draft202012Validator,
}
_ONE = {"not", "if", "then", "else", "items", "contains", "propertyNames", "additionalProperties"}
_ONE |= {"unevaluatedItems", "unevaluatedProperties"}
_LISTS = {"allOf", "anyOf", "oneOf", "prefixItems"}
_MAPS = {"properties", "patternProperties", "dependentSchemas"}
_IN_PLACE = {"allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependentSchemas"}
# Keywords that validators read on behalf of another.
_COMPANIONS = {"if": ("then", "else"), "dependentRequired": ("minContains", "maxContains")}
_QUIET = re2.Options()
_QUIET.log_errors = False


class Node(dict[str, Any]):
    """Nodes may form cycles, so they go by identity."""

    __hash__ = object.__hash__  # type: ignore[assignment]
    __eq__ = object.__eq__
    __ne__ = object.__ne__

    @cached_property
    def derived(self) -> dict[str, "Node"]:
        """Nodes that a comparison has made from this one."""
        return {}

    def __repr__(self) -> str:
        return "its schema"


ANYTHING = Node()
NOTHING = Node(enum=[])


class Graph:
    def __init__(self, document: Any, references: Mapping[str, Any]) -> None:
        """Raises Invalid."""
        self.unfollowed: str | None = None  # says why the nodes do not tell the whole schema
        self._nodes: dict[int, Node] = {}
        self._pending: list[tuple[Node, dict[str, Any], Any, Any]] = []
        self._drafts: dict[int, Any] = {}  # of the parts that are known to be valid
        resources = [(name, self._resource(each)) for name, each in references.items()]
        root = self._resource(document, check=True)
        with as_invalid(ValueError, TypeError, AttributeError):
            self._references: Registry[Any] = Registry().with_resources(resources)
            resolver = self._references.resolver_with_root(root)
            self.root = self._node(document, resolver, _draft(document), entered=True)
            while self._pending:
                self._fill(*self._pending.pop())
        done: dict[Node, bool] = {}
        for node in self._nodes.values():
            _refuse_loop(node, done)
        used = {key for node in self._nodes.values() for key in node}
        if used >= {"patternProperties", "unevaluatedProperties"}:  # the library would not use RE2
            self.unfollowed = "unevaluatedProperties is not followed beside patternProperties"

    def _resource(self, document: Any, check: bool = False) -> Resource[Any]:
        draft = _draft(document)
        if check:
            _check(document, draft)
        resource: Resource[Any] = _specification(draft).create_resource(document)
        parts = [resource]
        with as_invalid(ValueError, TypeError, AttributeError):
            for part in parts:  # which grows
                self._drafts[id(part.contents)] = draft
                parts += (each for each in part.subresources() if isinstance(each.contents, dict))
        return resource

    def _node(self, schema: Any, resolver: Any, draft: Any, entered: bool = False) -> Node:
        if isinstance(schema, bool):
            return ANYTHING if schema else NOTHING
        if id(schema) not in self._nodes:
            if entered and id(schema) not in self._drafts:  # a pointer can lead anywhere
                _check(schema, draft)
            draft = self._drafts.get(id(schema), draft)
            if not entered:
                resolver = resolver.in_subresource(_specification(draft).create_resource(schema))
            self._nodes[id(schema)] = Node()
            self._pending.append((self._nodes[id(schema)], schema, resolver, draft))
        return self._nodes[id(schema)]

    def _fill(self, node: Node, schema: dict[str, Any], resolver: Any, draft: Any) -> None:
        keywords = _modern(schema, draft)
        for key in keywords.keys() & {"$dynamicRef", "$recursiveRef"}:
            self.unfollowed = f"{key} is not followed"
        for key, value in keywords.items():
            if key in _ONE:
                node[key] = self._node(value, resolver, draft)
            elif key in _LISTS:
                node[key] = [self._node(each, resolver, draft) for each in value]
            elif key in _MAPS:
                node[key] = {
                    name: self._node(each, resolver, draft) for name, each in value.items()
                }
            elif not key.startswith("$"):
                node[key] = value
        if "$ref" in keywords:
            found = self._look_up(keywords["$ref"], resolver)
            target = self._node(found.contents, found.resolver, draft, entered=True)
            node["allOf"] = [*node.get("allOf", ()), target]

    def _look_up(self, ref: str, resolver: Any) -> Any:
        for each in (resolver, self._references.resolver()):  # a reference's name ignores `$id`
            with suppress(Unresolvable):
                return each.lookup(ref)
        raise Invalid(f"$ref {ref[:200]!r} is not in the schema or its references")


def _draft(document: Any) -> Any:
    named = str(document.get("$schema")) if isinstance(document, dict) else ""
    return next((each for name, each in _DRAFTS.items() if name in named), _DRAFTS["draft-07"])


def _specification(draft: Any) -> Any:
    return specification_with(draft.META_SCHEMA["$schema"])


def _check(schema: Any, draft: Any) -> None:
    if error := best_match(draft(draft.META_SCHEMA, registry=Registry()).iter_errors(schema)):
        raise Invalid(f"at /{'/'.join(map(str, error.path))}, {error.message[:300]}")


def _modern(schema: dict[str, Any], draft: Any) -> dict[str, Any]:
    """The keywords that count in this draft, as draft 2020-12 has them."""
    known = set(draft.VALIDATORS)
    if "$ref" in schema and "dependentRequired" not in known:  # until 2019 it hid its siblings
        return {"$ref": schema["$ref"]}
    known.update(each for key, others in _COMPANIONS.items() if key in known for each in others)
    keywords = {key: value for key, value in schema.items() if key in known}
    for bound in ("Minimum", "Maximum"):
        if schema.get(f"exclusive{bound}") is True:
            keywords[f"exclusive{bound}"] = keywords.pop(bound.lower())
    further = keywords.pop("additionalItems", True)
    if isinstance(keywords.get("items"), list):
        keywords["prefixItems"], keywords["items"] = keywords["items"], further
    for name, needs in keywords.pop("dependencies", {}).items():
        key = "dependentRequired" if isinstance(needs, list) else "dependentSchemas"
        keywords.setdefault(key, {})[name] = needs
    return keywords


def _in_place(node: Node) -> Iterator[Node]:
    """Its parts that apply to the same value as itself."""
    for key in node.keys() & _IN_PLACE:
        yield from [node[key]] if key in _ONE else node[key].values() if key in _MAPS else node[key]


def _refuse_loop(node: Node, done: dict[Node, bool]) -> None:
    if node not in done:
        done[node] = False
        for part in _in_place(node):
            _refuse_loop(part, done)
        done[node] = True
    elif not done[node]:
        raise Invalid("a $ref leads back to itself")


def matches(pattern: str, text: str) -> bool:
    """With RE2, whose time is bounded."""
    return _compiled(pattern).search(text) is not None


@lru_cache(maxsize=256)
def _compiled(pattern: str) -> Any:
    try:
        return re2.compile(pattern, _QUIET)
    except re2.error:
        raise Invalid(f"RE2 cannot run the pattern {pattern[:100]!r}") from None


def applying(node: Node, name: str) -> list[Node]:
    """The schemas that an object's schema has for one property."""
    found = [each for key, each in node.get("patternProperties", {}).items() if matches(key, name)]
    if name in node.get("properties", ()):
        found.append(node["properties"][name])
    return found or [node.get("additionalProperties", ANYTHING)]


class Validator:
    """The library's validator, with RE2 for patterns and a bound on its work."""

    def __init__(self, steps: Steps) -> None:
        def counted(check: Callable[..., Any]) -> Callable[..., Any]:
            def count_and_check(*arguments: Any) -> Any:
                steps.take()
                return check(*arguments)

            return count_and_check

        latest = jsonschema.Draft202012Validator
        checks: dict[str, Any] = dict(latest.VALIDATORS) | {
            "enum": _enum,
            "pattern": _pattern,
            "patternProperties": _properties,
            "additionalProperties": _properties,
        }
        self._kind = jsonschema.validators.extend(  # type: ignore[no-untyped-call]
            latest, {key: counted(check) for key, check in checks.items()}
        )

    def errors(self, node: Node, value: object) -> Iterator[ValidationError]:
        """Raises Invalid where it cannot tell."""
        with as_invalid(ArithmeticError):
            yield from self._kind(node, registry=Registry()).iter_errors(value)

    def accepts(self, node: Node, value: object) -> bool:
        return not any(self.errors(node, value))


def _enum(
    validator: Any, listed: list[object], value: object, node: Node
) -> Iterator[ValidationError]:
    if not (isinstance(value, str) and value in listed):  # far quicker than the library
        yield from jsonschema.Draft202012Validator.VALIDATORS["enum"](
            validator, listed, value, node
        )


def _pattern(_: Any, pattern: str, value: object, _node: Node) -> Iterator[ValidationError]:
    if isinstance(value, str) and not matches(pattern, value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _properties(validator: Any, _: Any, value: object, node: Node) -> Iterator[ValidationError]:
    for name, member in value.items() if isinstance(value, dict) else ():
        for each in applying(node, name):
            if each is NOTHING:
                yield ValidationError(f"the property {name!r} is not allowed")
            elif each is not node.get("properties", {}).get(name):
                yield from validator.descend(member, each, path=name)
