"""Whom a quota can name, and what it can limit. Each check raises KafkaError."""

import math
from collections.abc import Mapping
from ipaddress import ip_address

from broker.config.kinds import INT_MAX, LONG_MAX
from protocol.errors import ErrorCode, KafkaError

USER, CLIENT_ID, IP = ENTITY_TYPES = "user", "client-id", "ip"

PRODUCED, CONSUMED = "producer_byte_rate", "consumer_byte_rate"
REQUEST_TIME, MUTATIONS = "request_percentage", "controller_mutation_rate"
CONNECTIONS = "connection_creation_rate"

_CLIENT_KEYS, _IP_KEYS = (PRODUCED, CONSUMED, REQUEST_TIME, MUTATIONS), (CONNECTIONS,)
_WHOLE_UP_TO = {PRODUCED: float(LONG_MAX), CONSUMED: float(LONG_MAX), CONNECTIONS: INT_MAX}


def check_entity(entity: Mapping[str, str | None]) -> None:
    if not entity:
        raise invalid("A quota must name a user, a client-id or an ip.")
    for kind, name in entity.items():
        if kind not in ENTITY_TYPES:
            raise invalid(f"A quota names a user, a client-id or an ip, not {kind[:200]!r}.")
        if name == "":
            raise invalid(f"The {kind} is empty.")
    if IP in entity and len(entity) > 1:
        raise invalid("An ip cannot be combined with a user or a client-id.")
    if address := entity.get(IP):
        try:
            plain_address(address)
        except ValueError:
            raise invalid(f"{address[:200]!r} is not an IP address.") from None


def check_rate(entity: Mapping[str, str | None], key: str, rate: float) -> None:
    keys = _IP_KEYS if IP in entity else _CLIENT_KEYS
    if key not in keys:
        raise invalid(f"There is no quota {key[:200]!r} here, only {', '.join(keys)}.")
    if not 0 < rate < math.inf:
        raise invalid(f"{key} must be a number above 0.")
    if key in _WHOLE_UP_TO and (rate % 1 or rate > _WHOLE_UP_TO[key]):
        raise invalid(f"{key} must be a whole number up to {_WHOLE_UP_TO[key]:.0f}.")


def plain_address(text: str) -> str:
    """One spelling for each address. Raises ValueError."""
    address = ip_address(text)
    return str(getattr(address, "ipv4_mapped", None) or address)


def invalid(message: str) -> KafkaError:
    return KafkaError(ErrorCode.INVALID_REQUEST, message)
