"""Listeners as they are written, and the endpoints that the listener settings add up to."""

import re
from collections.abc import Collection, Sequence

from msgspec import Struct

from broker.config.kinds import Kind, split_list

PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
_MAPPING = rf"\s*[\w.-]+\s*:\s*(?i:{'|'.join(PROTOCOLS)})\s*"
PROTOCOL_MAP = rf"{_MAPPING}(?:,{_MAPPING})*,?"

_ADDRESS = r"(?:\[([\w:.%-]+)\]|([\w.%-]*|[\da-fA-F:.]+)):(\d{1,5})"
_WILDCARDS = ("", "0.0.0.0", "::")


class Listener(Struct, frozen=True):
    name: str
    host: str
    port: int


class Endpoint(Struct, frozen=True):
    name: str
    protocol: str
    host: str  # "" is every interface
    port: int
    advertised_host: str | None = None  # None: work it out for each client
    advertised_port: int | None = None

    @property
    def has_tls(self) -> bool:
        return self.protocol.endswith("SSL")

    @property
    def has_sasl(self) -> bool:
        return self.protocol.startswith("SASL")


class Conflict(Exception):
    """The value of `key` is fine by itself, but not beside the other settings."""

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(f"{key} {problem}")
        self.key = key


class Listeners(Kind):
    expected = "NAME://host:port"

    def show(self, value: Listener) -> str:
        host = f"[{value.host}]" if ":" in value.host else value.host
        return f"{value.name}://{host}:{value.port}"

    def _read(self, text: str) -> Listener | None:
        name, _, rest = text.partition("://")
        address = split_address(rest) if re.fullmatch(r"[\w.-]+", name) else None
        return address and Listener(name.upper(), *address)


class HostAndPort(Kind):
    expected = "host:port, or empty"

    def _read(self, text: str) -> str | None:
        return text if not text or split_address(text) else None


def split_address(text: str) -> tuple[str, int] | None:
    """The host and port of `host:port` or `[host]:port`, if it is one."""
    match = re.fullmatch(_ADDRESS, text, re.ASCII)
    if not match or int(match[3]) > 65535:
        return None
    return match[1] or match[2], int(match[3])


def endpoints_of(
    listeners: Sequence[Listener],
    advertised: Sequence[Listener],
    protocol_map: str,
    controller_names: Collection[str],
) -> list[Endpoint]:
    left_out = {name.upper() for name in controller_names}
    served = _by_name("listeners", listeners, left_out)
    told = _by_name("advertised.listeners", advertised, left_out)
    if not served:
        raise Conflict("listeners", "has no listener for clients")
    if strays := sorted(told.keys() - served.keys()):
        raise Conflict("advertised.listeners", f"names {strays[0]}, which listeners does not")
    protocols = {protocol: protocol for protocol in PROTOCOLS}
    for pair in filter(None, split_list(protocol_map.upper())):
        name, protocol = map(str.strip, pair.split(":"))
        protocols[name] = protocol
    endpoints = []
    for name, listener in served.items():
        if name not in protocols:
            raise Conflict("listeners", f"has {name}, which listener.security.protocol.map lacks")
        public = told.get(name, Listener(name, "", 0))
        host = None if public.host in _WILDCARDS else public.host
        endpoints.append(
            Endpoint(name, protocols[name], listener.host, listener.port, host, public.port or None)
        )
    return endpoints


def _by_name(key: str, listeners: Sequence[Listener], left_out: set[str]) -> dict[str, Listener]:
    named: dict[str, Listener] = {}
    for listener in listeners:
        if listener.name in named:
            raise Conflict(key, f"names {listener.name} twice")
        if listener.name not in left_out:
            named[listener.name] = listener
    return named
