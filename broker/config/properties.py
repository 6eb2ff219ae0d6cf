"""Reads a .properties file as Java does, and allows stray spaces and a comment after a value."""

import codecs
import json
import re
from collections.abc import Iterator
from pathlib import Path

from broker.config.given import Given
from broker.config.kinds import Verbatim
from broker.runtime.errors import StartupError

MAX_FILE_BYTES = 2**20
_KEY = r"^([\w.-]+)\s*[=:]"  # Java knows fewer kinds of space


def read_properties(path: Path) -> Iterator[Given]:
    import javaproperties  # it imports XML and HTTP, which a command without a file is spared

    line = 1
    try:
        for element in javaproperties.parse("\n".join(_lines(read_text(path)))):
            if isinstance(element, javaproperties.KeyValue):
                yield Given(element.key, element.value, f"{path} line {line}")
            line += element.source.count("\n")
    except javaproperties.InvalidUEscapeError as error:
        raise StartupError(f"{path} line {line}: {error}; write a backslash as \\\\") from None


def read_text(path: Path) -> str:
    """A file of settings or secrets. Raises StartupError."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise StartupError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > MAX_FILE_BYTES:
        raise StartupError(f"{path} is larger than 1 MiB, so it is no settings file")
    # By rule, since libraries that go by statistics misread passwords, or cost much memory.
    try:
        text = data.decode(json.detect_encoding(data))  # UTF-8, UTF-16 or UTF-32
    except UnicodeDecodeError:
        text = data.removeprefix(codecs.BOM_UTF8).decode("latin-1")  # as Java reads it
    if "\0" in text:
        raise StartupError(f"{path} is not a text file")
    return text


def _lines(text: str) -> Iterator[str]:
    continued = False
    for stripped in map(str.strip, re.split(r"\r+\n|\r|\n", text)):
        line = stripped if continued else _with_plain_comment(re.sub(_KEY, r"\1=", stripped))
        backslashes = len(line) - len(line.rstrip("\\"))
        continued = backslashes % 2 == 1 and not line.startswith(("#", "!"))
        yield line


def _with_plain_comment(line: str) -> str:
    """In a comment after a value, a backslash must neither start an escape nor join two lines."""
    if "\\" not in line or "#" not in line:
        return line
    # Imported here, so that `cordwood health` reads a file without loading pydantic.
    from broker.config.settings import DECLARED
    from broker.config.topic_keys import TOPIC_KEYS

    key = line.partition("=")[0].lower()
    if key in TOPIC_KEYS or (
        key in DECLARED and not isinstance(DECLARED[key].facts.kind, Verbatim)
    ):
        return re.sub(r"\s#.*", lambda comment: comment[0].replace("\\", "/"), line)
    return line
