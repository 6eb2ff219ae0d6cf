"""All of a broker's settings as one validated object, and the table of their declarations."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct
from pydantic import ValidationError
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from broker.config.areas.bucket import BucketSettings
from broker.config.areas.cleanup import CleanupSettings
from broker.config.areas.cluster import ClusterSettings
from broker.config.areas.groups import GroupSettings
from broker.config.areas.log import LogSettings
from broker.config.areas.network import NetworkSettings
from broker.config.areas.node import NodeSettings
from broker.config.areas.quotas import QuotaSettings
from broker.config.areas.registry import RegistrySettings
from broker.config.areas.security import SecuritySettings
from broker.config.areas.share_groups import ShareGroupSettings
from broker.config.areas.transactions import TransactionSettings
from broker.config.declaration import Is
from broker.config.listeners import Conflict, endpoints_of
from broker.config.listeners import Endpoint as Endpoint


class Settings(
    NodeSettings,
    NetworkSettings,
    LogSettings,
    CleanupSettings,
    GroupSettings,
    ShareGroupSettings,
    TransactionSettings,
    SecuritySettings,
    QuotaSettings,
    ClusterSettings,
    BucketSettings,
    RegistrySettings,
    BaseSettings,
):
    model_config = SettingsConfigDict(frozen=True, validate_default=False, case_sensitive=True)

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        *_: Any,
        **__: Any,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        # `loading` merges the sources, because it has to remember where each value came from.
        return (init_settings,)

    @property
    def data_dirs(self) -> list[Path]:
        paths = (
            Path(os.path.abspath(os.path.expanduser(entry)))
            for entry in self.log_dirs or self.log_dir
        )
        return list(dict.fromkeys(paths))

    @property
    def endpoints(self) -> list[Endpoint]:
        """The listeners that serve clients."""
        return endpoints_of(
            self.listeners,
            self.advertised_listeners or (),
            self.listener_security_protocol_map,
            self.controller_listener_names,
        )

    def value_of(self, key: str) -> Any:
        return getattr(self, key.replace(".", "_"))


class Declared(Struct, frozen=True):
    key: str
    default: Any
    facts: Is

    def show(self, value: Any) -> str | None:
        return None if value is None else self.facts.kind.show(value)


DECLARED: Mapping[str, Declared] = {
    (key := name.replace("_", ".")): Declared(key, field.default, field.metadata[0])
    for name, field in Settings.model_fields.items()
}


class BadValue(Exception):
    def __init__(self, key: str, problem: str) -> None:
        super().__init__(f"{key} {problem}")
        self.key = key
        self.problem = problem


def validated(texts: Mapping[str, str]) -> Settings:
    """Settings from the texts of declared keys. Raises BadValue."""
    fields: dict[str, Any] = {key.replace(".", "_"): text for key, text in texts.items()}
    try:
        return Settings(**fields)
    except ValidationError as errors:
        error = errors.errors()[0]
        raise BadValue(str(error["loc"][0]).replace("_", "."), str(error["ctx"]["error"])) from None


def check_together(settings: Settings) -> None:
    """Raises Conflict."""
    names = [endpoint.name for endpoint in settings.endpoints]
    between = settings.inter_broker_listener_name
    if settings.cordwood_etcd_endpoints and between and between.upper() not in names:
        raise Conflict("inter.broker.listener.name", f"names {between}, which listeners does not")
    if (like := settings.cordwood_registry_security_listener) and like.upper() not in names:
        problem = f"names {like}, which listeners does not"
        raise Conflict("cordwood.registry.security.listener", problem)
    if not settings.data_dirs:
        raise Conflict("log.dir", "names no directory")
    if settings.broker_id not in (-1, settings.node_id):
        raise Conflict("broker.id", f"differs from node.id, which is {settings.node_id}")
    for low, high in (
        ("log.cleaner.min.compaction.lag.ms", "log.cleaner.max.compaction.lag.ms"),
        ("group.min.session.timeout.ms", "group.max.session.timeout.ms"),
    ):
        if settings.value_of(low) > settings.value_of(high):
            if low.replace(".", "_") in settings.model_fields_set:
                raise Conflict(low, f"is above {high}")
            raise Conflict(high, f"is below {low}")
