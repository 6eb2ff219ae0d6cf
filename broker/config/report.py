"""Tells the log what the broker was started with."""

import re

import structlog

from broker.config.loading import StaticConfig
from broker.config.security_keys import split_prefix
from broker.config.settings import DECLARED
from broker.config.spelling import nearest

log = structlog.get_logger()

HIDDEN = "(hidden)"


def report(static: StaticConfig) -> None:
    for name, given in static.given.items():
        prefix, key = split_prefix(name)
        declared = DECLARED[key]
        if prefix or static.settings.value_of(key) != declared.default:
            shown = HIDDEN if declared.facts.sensitive else _without_credentials(given.text)
            log.info("setting", key=name, value=shown, source=given.origin)
    if static.inert:
        log.info("Kafka settings with no effect here", keys=",".join(sorted(set(static.inert))))
    for given, cause in static.ignored:
        log.warning("setting ignored", key=given.key[:200], cause=cause, source=given.origin)
    for given in static.unknown:
        # A line of a PEM key reads as a key, if the line before it lacks its backslash.
        key = HIDDEN if re.fullmatch(r"[\w+/]{40,}", given.key) else given.key[:200]
        log.warning("unknown setting", key=key, nearest=nearest(given.key), source=given.origin)


def _without_credentials(text: str) -> str:
    return re.sub(r"://[^/,]*@", f"://{HIDDEN}@", text)
