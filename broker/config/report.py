"""Tells the log what the broker was started with."""

import structlog

from broker.config import foreign
from broker.config.kinds import Secret
from broker.config.loading import StaticConfig
from broker.config.settings import DECLARED
from broker.config.topic_keys import TOPIC_KEYS

log = structlog.get_logger()


def report(static: StaticConfig) -> None:
    for key, given in static.given.items():
        declared = DECLARED.get(key)
        if declared and static.settings.value_of(key) == declared.default:
            continue
        hidden = not declared or isinstance(declared.facts.kind, Secret)
        log.info(
            "setting", key=key, value="(hidden)" if hidden else given.text, source=given.origin
        )
    if static.inert:
        log.info("Kafka settings with no effect here", keys=",".join(sorted(set(static.inert))))
    for given in static.unknown:
        log.warning(
            "unknown setting", key=given.key, source=given.origin, nearest=nearest(given.key)
        )


def nearest(key: str) -> str:
    from difflib import get_close_matches

    return get_close_matches(key.lower(), [*DECLARED, *TOPIC_KEYS, *foreign.INERT_KEYS], 1, 0)[0]
