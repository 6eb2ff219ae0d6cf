"""Setting and reading client quotas. An entity maps types to names, and None is the default."""

from harness.client import succeeded, unique_name
from harness.waiting import wait_until
from protocol.messages.alter_client_quotas import (
    Alteration,
    AlterClientQuotasRequest,
    EntityData,
    OpData,
)
from protocol.messages.describe_client_quotas import ComponentData, DescribeClientQuotasRequest

EXACT, DEFAULT, ANY = range(3)


def alteration(entity, **rates):
    """A rate of None is removed."""
    ops = [OpData(key, rate or 0, rate is None) for key, rate in rates.items()]
    return Alteration([EntityData(*each) for each in entity.items()], ops)


def set_quotas(client, *alterations):
    """Returns once they are in force. Kafka acts on a change before it shows the next one."""
    barrier = {"client-id": unique_name("barrier")}
    _alter(client, *alterations)
    for rate in (1, None):
        _alter(client, alteration(barrier, producer_byte_rate=rate))
        wanted = ("client-id", EXACT, barrier["client-id"])
        wait_until(lambda: bool(quotas(client, wanted)) == bool(rate), "a quota")  # noqa: B023


def set_quota(client, entity, **rates):
    set_quotas(client, alteration(entity, **rates))


def quotas(client, *components, strict=False):
    """Pairs of an entity and its rates."""
    request = DescribeClientQuotasRequest([ComponentData(*each) for each in components], strict)
    found = [
        (
            dict(sorted((each.entity_type, each.entity_name) for each in entry.entity)),
            {each.key: each.value for each in entry.values},
        )
        for entry in succeeded(client.call(request)).entries
    ]
    return sorted(found, key=lambda pair: str(pair[0]))


def remove_quotas(client):
    found = quotas(client)
    set_quotas(client, *(alteration(entity, **dict.fromkeys(rates)) for entity, rates in found))


def _alter(client, *alterations):
    for entry in client.call(AlterClientQuotasRequest(list(alterations))).entries:
        succeeded(entry)
