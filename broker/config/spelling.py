"""Finds the key that a misspelt one was meant to be."""

from collections.abc import Iterable

from broker.config.areas.security import SecuritySettings
from broker.config.inert_keys import INERT_KEYS
from broker.config.settings import DECLARED
from broker.config.topic_keys import TOPIC_KEYS

_LONGEST_KEY = 80
_GUARDS = [
    *(name.replace("_", ".") for name in SecuritySettings.__annotations__),
    *(key for key, declared in DECLARED.items() if declared.facts.sensitive or ".ssl." in key),
]


def nearest(key: str) -> str:
    keys = [*DECLARED, *TOPIC_KEYS, *INERT_KEYS]
    # The first, strict search is many times quicker, and finds most.
    return (_closest(key, keys, 0.8) or _closest(key, keys, 0))[0]


def resembles_security_key(key: str) -> bool:
    return bool(_closest(key, _GUARDS, 0.9))


def _closest(key: str, keys: Iterable[str], cutoff: float) -> list[str]:
    from difflib import get_close_matches

    return get_close_matches(key[:_LONGEST_KEY].lower().replace("_", "."), keys, 1, cutoff)
