"""What is said about a setting, besides its name and its default."""

from typing import Any

from msgspec import Struct
from pydantic_core import CoreSchema, core_schema

from broker.config.kinds import Kind, Secret


class Is(Struct, frozen=True):
    """Annotates a field of `Settings`, and has pydantic read the field as its kind."""

    kind: Kind
    doc: str
    live: bool = False  # may be changed while the broker runs
    # The topic key that this is a default for. Of several, the first declared that is set wins.
    topic: str | None = None
    topic_kind: Kind | None = None  # where a topic may be given other values than the broker
    unit_ms: int = 1  # for a default in coarser units than the topic key's
    hidden: bool = False  # DescribeConfigs shows it only where it is set

    @property
    def sensitive(self) -> bool:
        return isinstance(self.kind, Secret)

    def __get_pydantic_core_schema__(self, *_: Any) -> CoreSchema:
        return core_schema.no_info_plain_validator_function(self._read)

    def _read(self, given: object) -> Any:
        return self.kind.parse(given if isinstance(given, str) else self.kind.show(given))
