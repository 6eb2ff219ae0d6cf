"""Reads a .properties file, however it was saved."""

import codecs
import json
import re
from collections.abc import Iterator
from pathlib import Path

import javaproperties

from broker.config.given import Given
from broker.config.kinds import Verbatim
from broker.runtime.errors import StartupError

MAX_FILE_BYTES = 2**20
# Zero-width characters, byte-order marks where files were joined, and DOS's end of file.
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff\x1a"))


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
    text = _decoded(data)
    if "\0" in text:
        raise StartupError(f"{path} is not a text file")
    lines, continued = [], False
    for line in map(str.strip, re.split(r"\r+\n|\r|\n", text.translate(_INVISIBLE))):
        lines.append(line if continued else _repaired(line))
        continued = (len(lines[-1]) - len(lines[-1].rstrip("\\"))) % 2 == 1
    return "\n".join(lines)


def _decoded(data: bytes) -> str:
    encoding = json.detect_encoding(data)  # UTF-8, -16 or -32, with or without a byte-order mark
    try:
        return data.decode(encoding)
    except UnicodeDecodeError:
        return data.removeprefix(codecs.BOM_UTF8).decode("latin-1")  # as Java reads it


def _repaired(line: str) -> str:
    """Undoes what web pages and other formats' habits do to a line."""
    if re.fullmatch(r"(#|!|;|//|\uff03).*|\[[\w .-]+\]", line):
        return ""
    line = re.sub(r"^(?:export\s+)?([\w.-]+)\s*[=:\uff1d\uff1a]", r"\1=", line)
    if "\\" not in line or "#" not in line:
        return line
    # Imported here, so that `cordwood health` reads a file without loading pydantic.
    from broker.config.settings import DECLARED
    from broker.config.topic_keys import TOPIC_KEYS

    key = line.partition("=")[0].lower()
    if key in TOPIC_KEYS or (
        key in DECLARED and not isinstance(DECLARED[key].facts.kind, Verbatim)
    ):
        # In a comment, a backslash must neither start an escape nor swallow the next line.
        return re.sub(r"\s#.*", lambda comment: comment[0].replace("\\", "/"), line)
    return line
