"""Reads a .properties file, however it was saved."""

import codecs
import io
from collections.abc import Iterator
from pathlib import Path

import javaproperties

from broker.config.given import Given
from broker.errors import StartupError

MAX_FILE_BYTES = 2**20


def read_properties(path: Path) -> Iterator[Given]:
    line = 1
    try:
        for element in javaproperties.parse(_read_text(path)):
            if isinstance(element, javaproperties.KeyValue):
                yield Given(element.key, element.value, f"{path} line {line}")
            line += element.source.count("\n")
    except javaproperties.InvalidUEscapeError as error:
        raise StartupError(f"{path} line {line}: {error}; write a backslash as \\\\") from None


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise StartupError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > MAX_FILE_BYTES:
        raise StartupError(f"{path} is larger than 1 MiB, so it is no settings file")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = data.decode("utf-16")
    else:
        try:
            text = data.decode("utf-8-sig")
        except UnicodeDecodeError:
            text = data.decode("latin-1")
    return io.StringIO(text, newline=None).read()
