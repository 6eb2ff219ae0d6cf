"""Reads `sasl.jaas.config` and JAAS files. No error quotes the text, which holds passwords."""

import re
from pathlib import Path

from broker.config.docker_images import JAAS_FILE
from broker.config.properties import read_text
from broker.runtime.errors import StartupError
from broker.security.listener_settings import ListenerSettings

KEY = "sasl.jaas.config"

_PLAIN = "org.apache.kafka.common.security.plain.PlainLoginModule"
_SCRAM = "org.apache.kafka.common.security.scram.ScramLoginModule"
_OAUTH = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule"

_BLANK = r"(?:\s|//[^\n]*|/\*.*?\*/)*+"
_QUOTED = r""""(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'"""
_START = re.compile(
    rf"{_BLANK}([\w.$]++){_BLANK}(?i:required|requisite|sufficient|optional)\b", re.DOTALL
)
_OPTION = re.compile(
    rf"{_BLANK}({_QUOTED}|[\w.$@-]++){_BLANK}={_BLANK}({_QUOTED}|[\w.$-]++)", re.DOTALL
)
_END = re.compile(rf"{_BLANK};?{_BLANK}", re.DOTALL)
_SECTION = re.compile(rf"{_BLANK}({_QUOTED}|[\w.$-]++){_BLANK}\{{", re.DOTALL)
_SECTION_END = re.compile(rf"{_BLANK}\}}{_END.pattern}", re.DOTALL)
_ESCAPES = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))

Module = tuple[str, dict[str, str]]  # its class and its options


def options_for(settings: ListenerSettings, mechanism: str) -> dict[str, str]:
    """The options of the mechanism's login module; none if it has none. Raises StartupError."""
    expected = {"PLAIN": _PLAIN, "OAUTHBEARER": _OAUTH}.get(mechanism, _SCRAM)
    is_own = settings.has_own(KEY, mechanism)
    if settings.text(JAAS_FILE) and not is_own and (modules := _from_file(settings)):
        options: dict[str, str] = {}
        for module, more in modules:
            if module == expected:
                options = more | options  # as in Kafka, the first that has an option gives it
        return options
    if not (text := settings.text(KEY, mechanism)):
        return {}
    try:
        module, options = parse(text)
    except ValueError as error:
        raise settings.refusal(KEY, str(error), mechanism) from None
    if module == expected:
        return options
    if is_own or module not in (_PLAIN, _SCRAM, _OAUTH):
        raise settings.refusal(KEY, f"must name {expected} for {mechanism}", mechanism)
    return {}  # it is for the listener's other mechanisms


def parse(text: str) -> Module:
    """`Module required key="value" ...;`. Raises ValueError."""
    if not (found := _module_at(text, 0)):
        raise ValueError("must start with a login module and the word required")
    module, position = found
    if not _END.fullmatch(text, position):
        raise ValueError(f'must go on with key="value", or end, after character {position}')
    return module


def parse_file(text: str) -> dict[str, list[Module]]:
    """The modules of each `Section { module; ... };`. Raises ValueError."""
    sections: dict[str, list[Module]] = {}
    position = 0
    while section := _SECTION.match(text, position):
        modules, position = sections.setdefault(_unquoted(section[1]), []), section.end()
        while found := _module_at(text, position):
            modules.append(found[0])
            position = _after(_END, text, found[1])
        position = _after(_SECTION_END, text, position)
    if not _END.fullmatch(text, position):
        raise _malformed(text, position)
    return sections


def _from_file(settings: ListenerSettings) -> list[Module]:
    path = Path(settings.text(JAAS_FILE))
    try:
        sections = parse_file(read_text(path))
    except StartupError as error:
        raise settings.refusal(JAAS_FILE, f"is of no use: {error}") from None
    except ValueError as error:
        raise settings.refusal(JAAS_FILE, f"names {path}, which {error}") from None
    modules = sections.get(f"{settings.name.lower()}.KafkaServer", sections.get("KafkaServer", []))
    for module, options in modules:
        # Java fills these in. Taken as it stands, one would be a password that anybody can guess.
        if module in (_PLAIN, _SCRAM) and any("${" in value for value in options.values()):
            raise settings.refusal(JAAS_FILE, f"names {path}, which has a ${{...}} to fill in")
    return modules


def _module_at(text: str, position: int) -> tuple[Module, int] | None:
    """The module that starts there, and where its last option ends."""
    if not (start := _START.match(text, position)):
        return None
    options, position = {}, start.end()
    while option := _OPTION.match(text, position):
        options[_unquoted(option[1])] = _unquoted(option[2])
        position = option.end()
    return (start[1], options), position


def _after(pattern: re.Pattern[str], text: str, position: int) -> int:
    if not (match := pattern.match(text, position)):
        raise _malformed(text, position)
    return match.end()


def _malformed(text: str, position: int) -> ValueError:
    line = text.count("\n", 0, position) + 1
    return ValueError(
        f'must go on with `Section {{ Module required key="value"; }};` at line {line}'
    )


def _unquoted(word: str) -> str:
    if word[0] not in "\"'":
        return word
    return re.sub(r"\\(?:([0-3][0-7]{2}|[0-7]{1,2})|(.))", _unescaped, word[1:-1], flags=re.DOTALL)


def _unescaped(escape: re.Match[str]) -> str:
    octal, character = escape.groups()
    return chr(int(octal, 8)) if octal else _ESCAPES.get(character, character)
