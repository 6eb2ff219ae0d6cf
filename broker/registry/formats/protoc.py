"""Compiles Protobuf text with the real protoc, and knows the files that need no reference."""

import importlib
import re
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet

from broker.registry.formats.schema import Invalid

SECONDS = 30
OWN_NAME = "registered-schema.proto"

# `grpc_tools.protoc` would add a folder of its own to search.
_PROTOC = """
import sys
from grpc_tools._protoc_compiler import run_main
sys.exit(run_main([each.encode() for each in sys.argv]))
"""
_EXTENDED = ("File", "Message", "Field", "Enum", "EnumValue")
_META_NAMES = ("file", "message", "field", "enum", "enum_value")
# Confluent's clients take these for granted, as they do Google's.
_CONFLUENT = {
    "confluent/meta.proto": """package confluent; import "google/protobuf/descriptor.proto";
        message Meta {
          string doc = 1; map<string, string> params = 2;
          repeated string tags = 3; repeated Rule rules = 4;
        }
        message Rule { string name = 1; string doc = 2; string expr = 3; string sql = 4; }"""
    + "".join(
        f"extend google.protobuf.{kind}Options {{ Meta {name}_meta = 1088; }}"
        for kind, name in zip(_EXTENDED, _META_NAMES, strict=True)
    ),
    "confluent/type/decimal.proto": """package confluent.type;
        message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }""",
    "confluent/type/variant.proto": """package confluent.type;
        message Variant { bytes metadata = 1; bytes value = 2; }""",
}
_WARNING = re.compile(r"^W\d{4} |^WARNING|: warning: ")
_KNOWN_NAME = re.compile(r"(?:google/(?:protobuf|type)|confluent(?:/type)?)/[a-z_]{1,40}\.proto")


def compile_text(text: str, imports: Iterable[FileDescriptorProto]) -> FileDescriptorProto:
    """In a process of its own, which sees only a folder with this text, and may crash."""
    files: dict[str, FileDescriptorProto] = {each.name: each for each in imports}
    add_known(files, _KNOWN_NAME.findall(text))
    with TemporaryDirectory(prefix="cordwood-protoc-") as name:
        folder = Path(name)
        (folder / "text").mkdir()
        (folder / "text" / OWN_NAME).write_bytes(text.encode())
        (folder / "in").write_bytes(FileDescriptorSet(file=files.values()).SerializeToString())
        arguments = ["-Itext", "--descriptor_set_in=in", "-oout", "--retain_options", OWN_NAME]
        try:
            done = subprocess.run(
                [sys.executable, "-P", "-c", _PROTOC, *arguments],
                cwd=folder,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise Invalid(f"protoc needs more than {SECONDS} seconds for it") from None
        if done.returncode:
            said = done.stderr.decode(errors="replace").replace(f"text/{OWN_NAME}", OWN_NAME)
            lines = said.replace(f"{OWN_NAME}:", "line ").splitlines()
            errors = " ".join(each for each in lines if not _WARNING.search(each))
            raise Invalid(errors[:500] or f"protoc ended with status {done.returncode}")
        return FileDescriptorSet.FromString((folder / "out").read_bytes()).file[0]


def add_known(files: dict[str, FileDescriptorProto], names: Iterable[str]) -> None:
    """Adds those of the named files that are well known, each after its own imports."""
    for name in names:
        if name not in files and _KNOWN_NAME.fullmatch(name):
            with suppress(ModuleNotFoundError):
                file = _known(name)
                add_known(files, file.dependency)
                files[name] = file


@cache
def _known(name: str) -> FileDescriptorProto:
    if name in _CONFLUENT:
        file = compile_text(f'syntax = "proto3"; {_CONFLUENT[name]}', ())
        file.name = name
        return file
    if not name.startswith("google/"):
        raise ModuleNotFoundError(name)
    module = importlib.import_module(name.removesuffix(".proto").replace("/", ".") + "_pb2")
    return FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
