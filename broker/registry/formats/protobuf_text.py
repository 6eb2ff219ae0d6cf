"""Prints a Protobuf descriptor as `.proto` text. The caller checks the result by compiling it."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from google.protobuf import text_encoding, text_format
from google.protobuf.descriptor_pb2 import Edition, FileDescriptorProto
from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Field
from google.protobuf.message_factory import GetMessageClass

_LAST_NUMBER = (1 << 29) - 1


def print_file(file: FileDescriptorProto, pool: Any) -> str:
    """`pool` has the file and its imports, which define its own options."""
    return "\n".join(_Printer(file, pool).lines()) + "\n"


def default_json_name(name: str) -> str:
    return re.sub(r"_+(.?)", lambda match: match[1].upper(), name)


class _Printer:
    def __init__(self, file: FileDescriptorProto, pool: Any) -> None:
        self._file, self._pool = file, pool

    def lines(self) -> Iterator[str]:
        file = self._file
        if file.syntax == "editions":
            yield f"edition = {_quoted(Edition.Name(file.edition).removeprefix('EDITION_'))};"
        else:
            yield f'syntax = "{file.syntax or "proto2"}";'
        if file.package:
            yield f"package {file.package};"
        for index, name in enumerate(file.dependency):
            yield f"import {'public ' * (index in file.public_dependency)}{_quoted(name)};"
        yield from self._statements(file)
        for lines in (
            *map(self._message, file.message_type),
            *map(self._enum, file.enum_type),
            *map(self._extension, file.extension),
            *map(self._service, file.service),
        ):
            yield from ("", *lines)

    def _message(self, message: Any) -> Iterator[str]:
        body = self._statements(message)
        maps = {each.name: each for each in message.nested_type if each.options.map_entry}
        # A map field declares a nested message, and the order of those must stay as it is.
        nested, printed = list(message.nested_type), set()
        for field in message.field:
            if field.HasField("oneof_index") and not field.proto3_optional:
                if field.oneof_index not in printed:
                    printed.add(field.oneof_index)
                    body += self._oneof(message, field.oneof_index)
                continue
            if entry := maps.get(field.type_name.rpartition(".")[2]):
                while entry in nested and (earlier := nested.pop(0)) != entry:
                    body += self._message(earlier)
            body.append(self._field(field, entry))
        for each in nested:
            body += self._message(each)
        for each in message.enum_type:
            body += self._enum(each)
        for each in message.extension:
            body += self._extension(each)
        body += [f"extensions {_range(r.start, r.end - 1)};" for r in message.extension_range]
        return _block(f"message {message.name}", body + self._reserved(message, -1))

    def _oneof(self, message: Any, index: int) -> Iterator[str]:
        oneof = message.oneof_decl[index]
        fields = (f for f in message.field if f.HasField("oneof_index") and f.oneof_index == index)
        return _block(f"oneof {oneof.name}", [*self._statements(oneof), *map(self._field, fields)])

    def _field(self, field: Any, entry: Any = None) -> str:
        kind = _type(field)
        if entry:
            kind = f"map<{', '.join(map(_type, entry.field))}>"
        elif field.label == Field.LABEL_REPEATED or field.proto3_optional:
            kind = f"{'optional' if field.proto3_optional else 'repeated'} {kind}"
        elif not (self._file.syntax or field.HasField("oneof_index")):
            kind = f"{'required' if field.label == Field.LABEL_REQUIRED else 'optional'} {kind}"
        options = self._options(field)
        if field.HasField("json_name"):
            options.append(f"json_name = {_quoted(field.json_name)}")
        if field.HasField("default_value"):
            default = field.default_value
            spellings = {Field.TYPE_STRING: _quoted(default), Field.TYPE_BYTES: f'"{default}"'}
            options.append(f"default = {spellings.get(field.type, default)}")
        return f"{kind} {field.name} = {field.number}{_bracketed(options)};"

    def _extension(self, field: Any) -> Iterator[str]:
        return _block(f"extend {field.extendee}", [self._field(field)])

    def _enum(self, enum: Any) -> Iterator[str]:
        values = [f"{v.name} = {v.number}{_bracketed(self._options(v))};" for v in enum.value]
        return _block(
            f"enum {enum.name}", self._statements(enum) + values + self._reserved(enum, 0)
        )

    def _service(self, service: Any) -> Iterator[str]:
        body = self._statements(service)
        for each in service.method:
            takes = "stream " * each.client_streaming + each.input_type
            gives = "stream " * each.server_streaming + each.output_type
            head = f"rpc {each.name}({takes}) returns ({gives})"
            body += (
                _block(head, self._statements(each)) if each.HasField("options") else [f"{head};"]
            )
        return _block(f"service {service.name}", body)

    def _reserved(self, holder: Any, to_last: int) -> list[str]:
        ranges = [_range(each.start, each.end + to_last) for each in holder.reserved_range]
        spell = str if self._file.syntax == "editions" else _quoted
        return [f"reserved {each};" for each in (*ranges, *map(spell, holder.reserved_name))]

    def _statements(self, holder: Any) -> list[str]:
        return [f"option {each};" for each in self._options(holder)]

    def _options(self, holder: Any) -> list[str]:
        options = holder.options
        if not options.ByteSize():
            return []
        try:  # only the pool's own class knows the extensions that the pool defines
            kind = GetMessageClass(self._pool.FindMessageTypeByName(options.DESCRIPTOR.full_name))
        except KeyError:
            kind = type(options)
        printed = []
        for field, value in kind.FromString(options.SerializeToString()).ListFields():
            name = f"({field.full_name})" if field.is_extension else field.name
            for each in value if field.is_repeated else [value]:
                printed.append(f"{name} = {_value(field, each)}")
        return printed


def _type(field: Any) -> str:
    return field.type_name or Field.Type.Name(field.type).removeprefix("TYPE_").lower()


def _value(field: Any, value: Any) -> str:
    if field.message_type:
        return f"{{ {text_format.MessageToString(value, as_one_line=True)} }}"
    if field.enum_type:
        return str(field.enum_type.values_by_number[value].name)
    return _quoted(value) if isinstance(value, str | bytes) else str(value).lower()


def _quoted(text: Any) -> str:
    return f'"{text_encoding.CEscape(text, as_utf8=isinstance(text, str))}"'


def _range(first: int, last: int) -> str:
    return str(first) if first == last else f"{first} to {'max' if last == _LAST_NUMBER else last}"


def _bracketed(options: list[str]) -> str:
    return f" [{', '.join(options)}]" if options else ""


def _block(head: str, body: Iterable[str]) -> Iterator[str]:
    yield f"{head} {{"
    yield from (f"  {line}" for line in body)
    yield "}"
