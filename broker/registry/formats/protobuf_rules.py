"""Whether one Protobuf schema reads all that another writes, with no value lost or changed.

Fields go by number, so they may be added, removed and renamed, but a name does not move to
another number unless one of the two is reserved.
"""

from collections.abc import Iterator
from typing import Any

from google.protobuf.descriptor_pb2 import DescriptorProto, FieldDescriptorProto

from broker.registry.formats.schema import Steps

# What else each type can be read as. Protobuf also lets a wider number be cut down, but we do not.
_WIDER = {
    "bool": ("int32", "uint32", "int64", "uint64"),
    "enum": ("int32", "int64"),
    "int32": ("int64", "enum"),
    "uint32": ("int64", "uint64"),
    "sint32": ("sint64",),
    "string": ("bytes",),
    "message": ("bytes",),
}


def problems(reader: Any, writer: Any) -> Iterator[str]:
    """Of two file descriptors. A record may hold any message of the writer's file."""
    if reader.package != writer.package:
        yield f"the package {writer.package!r} cannot be read as {reader.package!r}"
        return
    readable, steps = _messages(reader.message_types_by_name.values()), Steps()
    pending, seen = [], set()
    for name, written in _messages(writer.message_types_by_name.values()).items():
        if name in readable:
            pending.append((readable[name], written))
        else:
            yield f"the message {name} is lacking"
    for read, written in pending:  # which grows
        if (read.full_name, written.full_name) not in seen:
            seen.add((read.full_name, written.full_name))
            steps.take(len(read.fields))
            yield from _message_problems(read, written, pending)


def _messages(level: Any) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for each in level:
        if not each.GetOptions().map_entry:
            found |= {each.full_name: each} | _messages(each.nested_types)
    return found


def _message_problems(reader: Any, writer: Any, pending: list[tuple[Any, Any]]) -> Iterator[str]:
    written = writer.fields_by_number
    for field in reader.fields:
        source = written.get(field.number)
        where = f"field {field.number} ({field.full_name})"
        if field.is_required and not (source and source.is_required):
            yield f"{where} is required, and is not always written"
        namesake = writer.fields_by_name.get(field.name)
        if (
            namesake
            and namesake.number != field.number
            and not (_reserves(reader, namesake.number) or _reserves(writer, field.number))
        ):
            yield f"{where} is written as field {namesake.number}, which is not reserved"
        if not source:
            continue
        if problem := _type_problem(field, source):
            yield f"{where}: {problem}"
        elif field.message_type:
            pending.append((field.message_type, source.message_type))
    for oneof in reader.oneofs:
        sources = [written[each.number] for each in oneof.fields if each.number in written]
        if len({(each.containing_oneof or each).full_name for each in sources}) > 1:
            yield f"the oneof {oneof.full_name} keeps only one of the fields written together"


def _type_problem(reader: Any, writer: Any) -> str | None:
    read, written = _type(reader), _type(writer)
    if read != written and read not in _WIDER.get(written, ()):
        return f"{written} cannot be read as {read}"
    if writer.is_repeated and not reader.is_repeated:
        return "it is written as repeated, and only one value would be read"
    if _is_map(reader) and not _is_map(writer):
        return "only a map can be read as a map"
    if read == "enum" and reader.enum_type.is_closed:  # it leaves the field unset otherwise
        if written != "enum" or not writer.enum_type.is_closed:
            return f"the closed enum {reader.enum_type.name} cannot hold every number"
        if lacking := set(writer.enum_type.values_by_number) - set(
            reader.enum_type.values_by_number
        ):
            return f"the closed enum {reader.enum_type.name} lacks the number {min(lacking)}"
    return None


def _reserves(message: Any, number: int) -> bool:
    message.CopyToProto(proto := DescriptorProto())
    return any(each.start <= number < each.end for each in proto.reserved_range)


def _type(field: Any) -> str:
    return FieldDescriptorProto.Type.Name(field.type).removeprefix("TYPE_").lower()


def _is_map(field: Any) -> bool:
    return bool(field.message_type and field.message_type.GetOptions().map_entry)
