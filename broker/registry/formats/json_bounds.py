"""The keywords of JSON Schema that hold no further schema: types, limits, patterns and the like."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction

from broker.registry.formats.json_graph import NOTHING, Node, applying

_TYPES = frozenset({"null", "boolean", "integer", "number", "string", "array", "object"})
OF_TYPE = {name: Node(type=name) for name in _TYPES}
_SIZES = {"string": "Length", "array": "Items", "object": "Properties"}

Limit = tuple[float, bool]  # and whether it is exclusive. A higher one allows less.


def kinds(nodes: Sequence[Node]) -> frozenset[str]:
    """The types that all of the nodes allow. With "number" there is always "integer"."""
    allowed = _TYPES
    for node in nodes:
        if named := node.get("type"):
            names = {named} if isinstance(named, str) else set(named)
            allowed &= names | {"integer"} if "number" in names else names
    return allowed


def is_empty(nodes: Sequence[Node]) -> bool:
    """Whether the limits on a number contradict each other."""
    (low, open_low), (high, open_high) = _limit(nodes, "Minimum"), _limit(nodes, "Maximum")
    crossed = low > -high or (low == -high and (open_low or open_high))
    return crossed and kinds(nodes) <= {"integer", "number"}


def problems(written: Sequence[Node], reader: Node) -> Iterator[str]:
    written_kinds = kinds(written)
    if strays := written_kinds - kinds([reader]):
        yield f"{max(strays)} can be written, and is not allowed"
    if reader.keys() & {"enum", "const"}:
        yield "only listed values are allowed, and others can be written"
    if "integer" in written_kinds:
        yield from _number_problems(written, reader)
    for kind in written_kinds & _SIZES.keys():
        least, most = f"min{_SIZES[kind]}", f"max{_SIZES[kind]}"
        if reader.get(least, 0) > max((each.get(least, 0) for each in written), default=0):
            yield f"{least} is {reader[least]}, and less can be written"
        if most in reader and not any(each.get(most, math.inf) <= reader[most] for each in written):
            yield f"{most} is {reader[most]}, and more can be written"
    for key, kind in (("pattern", "string"), ("format", "string"), ("uniqueItems", "array")):
        wanted = kind in written_kinds and reader.get(key)
        if wanted and not any(each.get(key) == wanted for each in written):
            yield f"it cannot be decided whether {key} is met, since the writer lacks the same one"
    if "object" in written_kinds:
        yield from _presence_problems(written, reader)


def _number_problems(written: Sequence[Node], reader: Node) -> Iterator[str]:
    is_whole = "number" not in kinds(written)
    for bound in ("Minimum", "Maximum"):
        value, exclusive = _limit(written, bound)
        if is_whole and value != -math.inf:
            value, exclusive = math.floor(value) + 1 if exclusive else math.ceil(value), False
        if (value, exclusive) < _limit([reader], bound):
            yield f"numbers beyond the {bound.lower()} can be written"
    if step := reader.get("multipleOf"):
        steps = [each["multipleOf"] for each in written if "multipleOf" in each] + [1] * is_whole
        if not any(Fraction(str(each)) % Fraction(str(step)) == 0 for each in steps):
            yield f"numbers that are no multiple of {step} can be written"


def _limit(nodes: Sequence[Node], bound: str) -> Limit:
    """The tightest. A maximum is negated."""
    sign, keys = 1 if bound == "Minimum" else -1, (bound.lower(), f"exclusive{bound}")
    limits = ((sign * each[key], key == keys[1]) for each in nodes for key in each.keys() & keys)
    return max(limits, default=(-math.inf, False))


def _presence_problems(written: Sequence[Node], reader: Node) -> Iterator[str]:
    required = {name for each in written for name in each.get("required", ())}
    for name in reader.get("required", ()):
        if name not in required:
            yield f"{name!r} is required, and is not always written"
    for name, needs in reader.get("dependentRequired", {}).items():
        given = {n for each in written for n in each.get("dependentRequired", {}).get(name, ())}
        can_be_written = not any(NOTHING in applying(each, name) for each in written)
        if can_be_written and (lacking := set(needs) - required - given - {name}):
            yield f"{name!r} needs {min(lacking)!r}, which is not always written with it"
