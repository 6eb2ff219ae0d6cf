"""The schema registry."""

from typing import Annotated

from broker.config.declaration import Is
from broker.config.kinds import Choice, Text
from broker.config.listeners import HostAndPort

LEVELS = (
    "NONE",
    *(f"{way}{reach}" for way in ("BACKWARD", "FORWARD", "FULL") for reach in ("", "_TRANSITIVE")),
)


class RegistrySettings:
    cordwood_registry_listener: Annotated[
        str, Is(HostAndPort(), "Where the schema registry listens; empty turns it off.")
    ] = ""
    cordwood_registry_compatibility: Annotated[
        str, Is(Choice(*LEVELS), "The compatibility level, until the registry is given another.")
    ] = "BACKWARD"
    cordwood_registry_security_listener: Annotated[
        str | None,
        Is(Text(), "The listener whose TLS and logins the registry has; by default the safest."),
    ] = None
