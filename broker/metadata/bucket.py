"""What the metadata holds about the bucket. No point includes these tables."""

from msgspec import Struct

from broker.metadata.table import Table


class Lineage(Struct, frozen=True):
    """Which history the points go to. A copy of a data directory begins one of its own."""

    history: str | None  # None after a restore, until the next start
    parent: str | None = None  # whose packs it may share
    inode: int = 0  # of a single node's data directory


class Round(Struct, frozen=True):
    """A point that the brokers of a cluster take together."""

    time_ms: int
    node_ids: tuple[int, ...]


class Purge(Struct, frozen=True):
    """A key has been erased from the topic's replicas, and has yet to leave the bucket."""

    topic_id: bytes
    owed: frozenset[int]  # node ids


ROW = "current"
LINEAGE = Table("bucket-lineage", Lineage)
ROUNDS = Table("bucket-round", Round)
STEPS = Table("bucket-steps", tuple[int, int])  # by node id: a round's time, and how far it came
PURGES = Table("bucket-purges", Purge)  # by the name of the erase job
