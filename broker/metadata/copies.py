"""Each broker of a cluster keeps a copy of the metadata on its disk. This compares one with etcd.

A broker counts its copies in a row that only it writes. So however much others write to an etcd
that was restored, that row stays below the broker's own count, and shows that etcd went back.
"""

from collections.abc import Collection

from msgspec.structs import replace

from broker.metadata.brokers import CONTROLLER, REGISTRATIONS
from broker.metadata.bucket import ROUNDS, STEPS
from broker.metadata.image import Image
from broker.metadata.producer_ids import COUNTERS, NEXT_PRODUCER_ID
from broker.metadata.reports import CLEANED, POSITIONS
from broker.metadata.restoring import unused_epoch, unused_producer_id
from broker.metadata.store import Changes
from broker.metadata.table import Table
from broker.metadata.topics import DELETED_TOPICS, NO_LEADER, TOPICS, PartitionState, Topic
from protocol.uuids import uuid_to_text

COPY_FILE = "metadata-copy.json.gz"
COPIES = Table("copies", int)  # by node id
# These describe running brokers, who write them again when they start.
PASSING_TABLES = frozenset(
    each.name for each in (REGISTRATIONS, CONTROLLER, POSITIONS, CLEANED, ROUNDS, STEPS)
)

RECOVERY_ADVICE = (
    "Nothing has been deleted. If cordwood.etcd.endpoints and cordwood.etcd.prefix are right, etcd "
    "was emptied or restored: stop every broker, run `cordwood cluster recover` on each, and then "
    "start them"
)


def count_of(image: Image, node_id: int) -> int:
    return image.rows(COPIES).get(str(node_id), 0)


def is_ahead(copy: Image, stored: Image, topics_on_disk: Collection[str]) -> bool:
    """Whether this broker's copy holds something that etcd has lost."""
    node_id = copy.config.settings.node_id
    if count_of(copy, node_id) > count_of(stored, node_id):
        return True
    if any(topic.name in topics_on_disk for topic in vanished_topics(copy, stored)):
        return True
    # etcd may have failed before the last copy could be counted.
    return any(
        (ours.leader_epoch, ours.version) > (theirs.leader_epoch, theirs.version)
        for topic_id, topic in copy.topics_by_id.items()
        if (other := stored.topics_by_id.get(topic_id))
        for ours, theirs in zip(topic.partitions, other.partitions, strict=False)
    )


def vanished_topics(earlier: Image, later: Image) -> list[Topic]:
    """Those that are gone with no record of their deletion."""
    gone = earlier.topics_by_id.keys() - later.topics_by_id
    deleted = later.rows(DELETED_TOPICS)
    return [earlier.topics_by_id[each] for each in gone if uuid_to_text(each) not in deleted]


def went_on_without(copy: Image, stored: Image) -> list[int]:
    """The brokers that have seen something in etcd that the copy lacks."""
    rows = lasting_rows(stored).items() - lasting_rows(copy).items()
    if all(key.startswith(COPIES.key("")) for key, _ in rows):
        return []
    counted = map(int, stored.rows(COPIES))
    return sorted(each for each in counted if count_of(stored, each) > count_of(copy, each))


def lasting_rows(image: Image) -> dict[str, bytes | None]:
    keys = (key for key in image.stored_keys() if key.partition("/")[0] not in PASSING_TABLES)
    return {key: image.stored(key) for key in keys}


def recovered_rows(copy: Image, now_ms: int) -> Changes:
    """What to put back into etcd, given that the cluster may have gone a little further."""
    rows = lasting_rows(copy)
    for topic in copy.topics.values():
        states = tuple(_undecided(state, now_ms) for state in topic.partitions)
        rows |= TOPICS.put(topic.name, replace(topic, partitions=states))
    next_id = unused_producer_id(copy.rows(COUNTERS).get(NEXT_PRODUCER_ID, 0), now_ms)
    return rows | COUNTERS.put(NEXT_PRODUCER_ID, next_id)


def _undecided(state: PartitionState, now_ms: int) -> PartitionState:
    """As after a power cut: of the replicas that were trusted, the longest log will lead."""
    return replace(
        state,
        leader=NO_LEADER,
        leader_epoch=unused_epoch(state.leader_epoch, now_ms),
        version=state.version + 1,
        in_sync=(),
        eligible=(),
        suspect=tuple(filter(state.counts_on, state.replicas)),
    )
