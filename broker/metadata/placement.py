"""Which brokers hold a new partition."""

from collections.abc import Collection, Mapping, Sequence
from itertools import zip_longest

from broker.metadata.topics import Replicas
from protocol.errors import ErrorCode, KafkaError

Racks = Mapping[int, str | None]  # by node id


def spread(racks: Racks, indexes: range, replication_factor: int, shift: int = 0) -> list[Replicas]:
    """Leaders take turns, starting `shift` brokers along."""
    if replication_factor > len(racks):
        raise KafkaError(
            ErrorCode.INVALID_REPLICATION_FACTOR,
            f"A replication factor of {replication_factor} needs as many brokers, "
            f"and the cluster has {len(racks)}.",
        )
    return [widened((), racks, replication_factor, index + shift) for index in indexes]


def widened(replicas: Replicas, racks: Racks, width: int, turn: int) -> Replicas:
    """`replicas` and further brokers, up to `width`. No rack is used twice while one is unused."""
    by_rack: dict[str | None, list[int]] = {}
    for broker in sorted(racks):
        by_rack.setdefault(racks[broker], []).append(broker)
    ring = [b for row in zip_longest(*by_rack.values()) for b in row if b is not None]
    turn %= len(ring)
    candidates = [broker for broker in ring[turn:] + ring[:turn] if broker not in replicas]
    while candidates and len(replicas) < width:
        used = [racks.get(replica) for replica in replicas]
        candidates.remove(chosen := min(candidates, key=lambda broker: used.count(racks[broker])))
        replicas += (chosen,)
    return replicas


def check_assignment(brokers: Collection[int], assignment: Sequence[Replicas], width: int) -> None:
    """Check replicas that the user chose. Each partition needs `width` of them."""
    for replicas in assignment:
        if problem := _problem(brokers, replicas, width):
            message = f"The replica assignment {list(replicas[:10])} is invalid: {problem}."
            raise KafkaError(ErrorCode.INVALID_REPLICA_ASSIGNMENT, message)


def _problem(brokers: Collection[int], replicas: Replicas, width: int) -> str | None:
    if not replicas:
        return "it is empty"
    if unknown := set(replicas).difference(brokers):
        return f"there is no broker {min(unknown)}"
    if len(set(replicas)) < len(replicas):
        return "it names a broker twice"
    if len(replicas) != width:
        return f"the topic's other partitions have {width} replica(s)"
    return None
