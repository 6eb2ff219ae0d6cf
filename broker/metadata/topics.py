"""Topics as they are recorded, and the rules for their names."""

import re

from msgspec import Struct

from broker.metadata.table import Table
from protocol.errors import ErrorCode, KafkaError

OFFSETS_TOPIC = "__consumer_offsets"
TRANSACTIONS_TOPIC = "__transaction_state"
SHARE_STATE_TOPIC = "__share_group_state"
INTERNAL_TOPICS = frozenset({OFFSETS_TOPIC, TRANSACTIONS_TOPIC, SHARE_STATE_TOPIC})
SCHEMAS_TOPIC = "_schemas"  # not internal, since other registries write it as clients
OWN_TOPICS = INTERNAL_TOPICS | {SCHEMAS_TOPIC}  # the broker chooses their layout
RESERVED_NAME = "__cluster_metadata"  # Kafka's own log of metadata
MAX_NAME_LENGTH = 249

_LEGAL_NAME = re.compile(r"[a-zA-Z0-9._-]+")


NO_LEADER = -1

Replicas = tuple[int, ...]


class PartitionState(Struct, frozen=True, array_like=True, omit_defaults=True):
    replicas: Replicas  # the preferred leader first
    in_sync: Replicas
    leader: int
    leader_epoch: int
    version: int = 0  # rises with every change, so that no old state ever recurs
    # Left the in-sync set when it was too small to commit more, so they hold all that is committed.
    eligible: Replicas = ()
    # Were in sync or eligible, but then restarted uncleanly, and may have lost unsynced records.
    suspect: Replicas = ()
    # During a reassignment, `replicas` holds the old and the new.
    adding: Replicas = ()
    removing: Replicas = ()

    def quorum(self, min_in_sync: int) -> int:
        """`min.insync.replicas`, capped at the replica count. Those being added do not raise it."""
        return min(min_in_sync, len(self.replicas) - len(self.adding))

    @property
    def is_under_replicated(self) -> bool:
        """A replica that a reassignment is still filling is not missed."""
        return len(self.in_sync) < len(self.replicas) - len(self.adding)

    def counts_on(self, replica: int) -> bool:
        """Whether a future leader's records may have to come from this replica."""
        return replica in self.in_sync or replica in self.eligible or replica in self.suspect


class Topic(Struct, frozen=True):
    name: str
    id: bytes
    partitions: tuple[PartitionState, ...]
    config: dict[str, str]


class Deletion(Struct, frozen=True):
    name: str
    holders: tuple[int, ...]  # the brokers that may still have files of the topic


# By name. One row holds the whole topic, so one write commits its creation.
TOPICS = Table("topics", Topic)
# By topic id. Only this, or a topic's list of replicas, permits removing a partition.
DELETED_TOPICS = Table("deleted-topics", Deletion)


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
