"""Which brokers hold a new partition."""

from collections.abc import Sequence

from protocol.errors import ErrorCode, KafkaError

Replicas = tuple[int, ...]


def spread(brokers: Sequence[int], indexes: range, replication_factor: int) -> list[Replicas]:
    if replication_factor > len(brokers):
        raise KafkaError(
            ErrorCode.INVALID_REPLICATION_FACTOR,
            f"A replication factor of {replication_factor} needs as many brokers, "
            f"and the cluster has {len(brokers)}.",
        )
    return [
        tuple(brokers[(index + rank) % len(brokers)] for rank in range(replication_factor))
        for index in indexes
    ]


def check_assignment(brokers: Sequence[int], assignment: Sequence[Replicas], width: int) -> None:
    """Check replicas that the user chose. Each partition needs `width` of them."""
    for replicas in assignment:
        if problem := _problem(brokers, replicas, width):
            message = f"The replica assignment {list(replicas[:10])} is invalid: {problem}."
            raise KafkaError(ErrorCode.INVALID_REPLICA_ASSIGNMENT, message)


def _problem(brokers: Sequence[int], replicas: Replicas, width: int) -> str | None:
    if not replicas:
        return "it is empty"
    if unknown := set(replicas).difference(brokers):
        return f"there is no broker {min(unknown)}"
    if len(set(replicas)) < len(replicas):
        return "it names a broker twice"
    if len(replicas) != width:
        return f"the topic's other partitions have {width} replica(s)"
    return None
