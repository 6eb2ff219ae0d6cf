"""Whether one Avro schema reads all that another writes, by the specification's schema resolution.

The checker in Python's `avro` misses relative aliases, decimals and defaults that do not fit.
"""

from typing import Any

from avro.schema import NamedSchema

from broker.registry.formats.avro_values import encode
from broker.registry.formats.schema import Invalid, Steps

_PROMOTIONS = {
    "int": ("long", "float", "double"),
    "long": ("float", "double"),
    "float": ("double",),
    "string": ("bytes",),
    "bytes": ("string",),
}


class Resolution:
    def __init__(self) -> None:
        self._steps = Steps()
        self._seen: set[tuple[int, int]] = set()

    def problems(self, reader: Any, writer: Any, path: str) -> list[str]:
        self._steps.take()
        if writer.type == "union":
            return [
                each for branch in writer.schemas for each in self.problems(reader, branch, path)
            ]
        where = f"at {path or '/'}"
        branches = reader.schemas if reader.type == "union" else [reader]
        self._steps.take(len(branches) // 10)
        # A reader takes one branch and does not go back, whatever it then finds inside.
        matching = [each for each in branches if _matches(each, writer)]
        if not matching:
            wanted = " or ".join(map(_label, branches)) or "nothing"
            return [f"{where}, {_label(writer)} cannot be read as {wanted}"]
        reader = min(matching, key=lambda each: _label(each) != _label(writer))
        meaning, written_meaning = (each.get_prop("logicalType") for each in (reader, writer))
        if meaning and written_meaning and meaning != written_meaning:
            return [f"{where}, {written_meaning} would be misread as {meaning}"]
        if meaning == written_meaning == "decimal":
            (digits, scale), (written_digits, written_scale) = map(_decimal, (reader, writer))
            if scale != written_scale or digits < written_digits:
                return [f"{where}, the decimal has another scale or too little precision"]
        match writer.type:
            case "array":
                return self.problems(reader.items, writer.items, f"{path}/items")
            case "map":
                return self.problems(reader.values, writer.values, f"{path}/values")
            case "fixed" if reader.size != writer.size:
                return [f"{where}, {writer.size} bytes cannot be read as {reader.size}"]
            case "enum" if reader.get_prop("default") not in reader.symbols:
                lacking = sorted(set(writer.symbols) - set(reader.symbols))
                return [
                    f"{where}, the symbol {each} is lacking, with no default" for each in lacking
                ]
            case "record" | "error" if (id(reader), id(writer)) not in self._seen:
                self._seen.add((id(reader), id(writer)))
                return self._field_problems(reader, writer, path)
        return []

    def _field_problems(self, reader: Any, writer: Any, path: str) -> list[str]:
        found, written = [], writer.fields_dict
        for field in reader.fields:
            names = (field.name, *(field.get_prop("aliases") or ()))
            if source := next((written[name] for name in names if name in written), None):
                found += self.problems(field.type, source.type, f"{path}/{field.name}")
            elif lack := _lack_of_default(field):
                found.append(f"at {path}/{field.name}, the field is not written, and {lack}")
        return found


def _matches(reader: Any, writer: Any) -> bool:
    if reader.type != writer.type:
        return reader.type in _PROMOTIONS.get(writer.type, ())
    if not isinstance(reader, NamedSchema):
        return True
    space = str(reader.fullname).removesuffix(str(reader.name))
    given: Any = reader.get_prop("aliases") or ()
    aliases = [each if "." in each else space + each for each in given]
    return reader.name == writer.name or writer.fullname in aliases


def _label(schema: Any) -> str:
    return (
        f"{schema.type} {schema.fullname}" if isinstance(schema, NamedSchema) else str(schema.type)
    )


def _decimal(schema: Any) -> tuple[int, object]:
    precision = schema.get_prop("precision")
    return precision if isinstance(precision, int) else 0, schema.get_prop("scale") or 0


def _lack_of_default(field: Any) -> str | None:
    if not field.has_default:
        return "has no default"
    try:
        encode(field.type, field.default, is_default=True)
    except Invalid:
        return "its default does not fit its type"
    return None
