"""Client quotas as the metadata keeps them."""

from collections.abc import Mapping

from msgspec import Struct, json

from broker.metadata.table import Table


class Quota(Struct, frozen=True):
    entity: dict[str, str | None]  # names by type, such as "user"; None is the type's default
    rates: dict[str, float]  # by key, such as "producer_byte_rate"


def quota_row(entity: Mapping[str, str | None]) -> str:
    return json.encode(sorted(entity.items())).decode()


QUOTAS = Table("client-quotas", Quota)
