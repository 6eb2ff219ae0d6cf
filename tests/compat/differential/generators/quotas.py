"""Requests about quotas, log directories and the quorum."""

from protocol.messages.alter_client_quotas import Alteration, EntityData, OpData
from protocol.messages.describe_client_quotas import ComponentData
from protocol.messages.describe_quorum import PartitionData, TopicData
from tests.compat.differential.generators.drawing import generates

CLIENT_KEYS = (
    *("producer_byte_rate", "consumer_byte_rate"),
    *("request_percentage", "controller_mutation_rate"),
)


def _name(w, kind):
    """Never the tests' own address. A name that is no address would have Kafka look it up."""
    return w.pick("192.0.2.1", "192.0.2.2") if kind == "ip" else w.pick("ada", "bob")


def _kinds(w):
    right = w.pick(["user"], ["client-id"], ["user", "client-id"], ["ip"])
    return w.mostly(right, [], ["user", "ip"], ["group"])


@generates("ALTER_CLIENT_QUOTAS")
def _alter_client_quotas(w, version):
    """The rates are too high to slow the tests, which a default would apply to."""
    kinds = _kinds(w)
    entity = [EntityData(k, w.mostly(w.pick(_name(w, k), _name(w, k), None), "")) for k in kinds]
    keys = ["connection_creation_rate"] if "ip" in kinds else w.rng.sample(CLIENT_KEYS, 2)
    ops = [
        OpData(w.mostly(key, "no_such_rate"), w.mostly(1e9, 0, -1, 1e9 + 0.5), w.pick(False, True))
        for key in keys
    ]
    return {"entries": [Alteration(entity, ops)]}


@generates("DESCRIBE_CLIENT_QUOTAS")
def _describe_client_quotas(w, version):
    def component(kind):
        match_type = w.mostly(w.pick(0, 1, 2), 3)
        name = None if match_type else _name(w, kind)
        return ComponentData(kind, match_type, w.mostly(name, None, "192.0.2.1"))

    return {"components": list(map(component, _kinds(w)))}


@generates("ALTER_REPLICA_LOG_DIRS")
def _alter_replica_log_dirs(w, version):
    return {"path": "/nowhere", "name": lambda: w.pick(*w.topics), "partitions": [w.partition()]}


@generates("DESCRIBE_QUORUM")
def _describe_quorum(w, version):
    name = w.mostly("__cluster_metadata", "other")
    return {"topics": [TopicData(name, [PartitionData(w.mostly(0, 1))])]}
