"""Topics as they are recorded, and the rules for their names."""

import re

from msgspec import Struct

from broker.metadata.table import Table
from protocol.errors import ErrorCode, KafkaError

OFFSETS_TOPIC = "__consumer_offsets"
TRANSACTIONS_TOPIC = "__transaction_state"
INTERNAL_TOPICS = frozenset({OFFSETS_TOPIC, TRANSACTIONS_TOPIC})
MAX_NAME_LENGTH = 249

_LEGAL_NAME = re.compile(r"[a-zA-Z0-9._-]+")


class PartitionState(Struct, frozen=True, array_like=True):
    replicas: tuple[int, ...]
    in_sync: tuple[int, ...]
    leader: int
    leader_epoch: int

    @classmethod
    def initial(cls, replicas: tuple[int, ...]) -> "PartitionState":
        return cls(replicas, in_sync=replicas, leader=replicas[0], leader_epoch=0)


class Topic(Struct, frozen=True):
    name: str
    id: bytes
    partitions: tuple[PartitionState, ...]
    config: dict[str, str]


# By name. One row holds the whole topic, so one write commits its creation.
TOPICS = Table("topics", Topic)
# Names by topic id, for as long as files may remain. Nothing else permits removing a partition.
DELETED_TOPICS = Table("deleted-topics", str)


def name_problem(name: str) -> str | None:
    """A name that passes is also safe as the start of a directory's name."""
    if not name:
        return "it is empty"
    if name in (".", ".."):
        return f"{name!r} is not allowed"
    if len(name) > MAX_NAME_LENGTH:
        return f"it is longer than {MAX_NAME_LENGTH} characters"
    if not _LEGAL_NAME.fullmatch(name):
        return f"{name!r} has characters other than ASCII letters, digits, '.', '_' and '-'"
    return None


def check_name(name: str) -> None:
    if problem := name_problem(name):
        raise KafkaError(ErrorCode.INVALID_TOPIC_EXCEPTION, f"Topic name is invalid: {problem}")


def unknown_topic() -> KafkaError:
    return KafkaError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, "No such topic or partition exists.")
