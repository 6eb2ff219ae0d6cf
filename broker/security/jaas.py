"""Reads `sasl.jaas.config`. No error quotes the text, which holds passwords."""

import re

from broker.security.listener_settings import ListenerSettings

KEY = "sasl.jaas.config"

_BLANK = r"(?:\s|//[^\n]*|/\*.*?\*/)*+"
_QUOTED = r""""(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'"""
_START = re.compile(
    rf"{_BLANK}([\w.$]++){_BLANK}(?i:required|requisite|sufficient|optional)\b", re.DOTALL
)
_OPTION = re.compile(
    rf"{_BLANK}({_QUOTED}|[\w.$@-]++){_BLANK}={_BLANK}({_QUOTED}|[\w.$-]++)", re.DOTALL
)
_END = re.compile(rf"{_BLANK};?{_BLANK}", re.DOTALL)
_ESCAPES = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))


def options_for(settings: ListenerSettings, mechanism: str) -> dict[str, str]:
    """The options of the mechanism's login module; none if it has none. Raises StartupError."""
    if not (text := settings.text(KEY, mechanism)):
        return {}
    try:
        module, options = parse(text)
    except ValueError as error:
        raise settings.refusal(KEY, str(error), mechanism) from None
    kind = "Plain" if mechanism == "PLAIN" else "Scram"
    expected = f"org.apache.kafka.common.security.{kind.lower()}.{kind}LoginModule"
    if module != expected:
        raise settings.refusal(KEY, f"must name {expected} for {mechanism}", mechanism)
    return options


def parse(text: str) -> tuple[str, dict[str, str]]:
    """The module and options of `Module required key="value" ...;`. Raises ValueError."""
    if not (start := _START.match(text)):
        raise ValueError("must start with a login module and the word required")
    options, position = {}, start.end()
    while option := _OPTION.match(text, position):
        options[_unquoted(option[1])] = _unquoted(option[2])
        position = option.end()
    if not _END.fullmatch(text, position):
        raise ValueError(f'must go on with key="value", or end, after character {position}')
    return start[1], options


def _unquoted(word: str) -> str:
    if word[0] not in "\"'":
        return word
    return re.sub(r"\\(?:([0-3][0-7]{2}|[0-7]{1,2})|(.))", _unescaped, word[1:-1], flags=re.DOTALL)


def _unescaped(escape: re.Match[str]) -> str:
    octal, character = escape.groups()
    return chr(int(octal, 8)) if octal else _ESCAPES.get(character, character)
