"""The table of generators, and how a request is drawn from one."""

from importlib import import_module

from msgspec import Struct
from msgspec.structs import astuple

from protocol.api_keys import ApiKey
from tests.compat.differential.batch_specs import BatchSpec
from tests.compat.differential.comparing import label
from tests.protocol.random_messages import random_message

LONG_MS = 600_000  # for whatever must not time out
GENERATORS = {}
# Elsewhere Kafka has no settled answer for a topic, partition or resource that is named twice.
_MAY_REPEAT = {
    *(ApiKey.LIST_OFFSETS, ApiKey.METADATA, ApiKey.OFFSET_COMMIT, ApiKey.OFFSET_FETCH),
    *(ApiKey.CREATE_TOPICS, ApiKey.DELETE_TOPICS, ApiKey.CREATE_PARTITIONS, ApiKey.LEAVE_GROUP),
    *(ApiKey.DESCRIBE_GROUPS, ApiKey.DELETE_GROUPS, ApiKey.INCREMENTAL_ALTER_CONFIGS),
    *(ApiKey.DESCRIBE_USER_SCRAM_CREDENTIALS, ApiKey.ALTER_USER_SCRAM_CREDENTIALS),
}


def generate(api, version, world):
    title = api.name.title().replace("_", "")
    cls = getattr(import_module(f"protocol.messages.{api.name.lower()}"), f"{title}Request")
    world.has_erred = False
    values = _everywhere(world) | GENERATORS[api](world, version)
    choices = {
        name: (lambda _, value=value: value() if callable(value) else value)
        for name, value in values.items()
    }
    request = random_message(cls, version, world.rng, choices)
    return request if api in _MAY_REPEAT else _without_repeats(request)


def _without_repeats(value):
    if isinstance(value, Struct) and not isinstance(value, BatchSpec):
        return type(value)(*map(_without_repeats, astuple(value)))
    if isinstance(value, list):
        return list({label(item): _without_repeats(item) for item in value}.values())
    return value


def generates(*names):
    def register(function):
        GENERATORS.update(dict.fromkeys((ApiKey[name] for name in names), function))
        return function

    return register


def _everywhere(w):
    return {
        **dict.fromkeys(("name", "topic"), w.topic),
        **dict.fromkeys(("partition", "partition_index"), w.partition),
        "partition_indexes": lambda: w.some(w.partition),
        "topic_id": w.topic_id,
        "group_id": w.group,
        "timeout_ms": LONG_MS,
        "validate_only": lambda: w.pick(False, False, False, True),
        "isolation_level": lambda: w.pick(0, 1),
        "current_leader_epoch": lambda: w.mostly(w.pick(-1, 0), 1, -2),
        "replica_id": -1,
    }


@generates("OFFSET_DELETE", "LIST_PARTITION_REASSIGNMENTS", "SASL_AUTHENTICATE")
def _nothing_special(w, version):
    return {}
