"""What replicas tell each other through the metadata, and what elections then rest on."""

from collections.abc import Callable

from msgspec import Struct

from broker.metadata.image import Image
from broker.metadata.leadership import Conditions, Position
from broker.metadata.table import Table
from broker.metadata.topics import NO_LEADER, Topic
from protocol.uuids import uuid_to_text


class Positions(Struct, frozen=True):
    """Where a broker's replicas of leaderless partitions end."""

    incarnation: int
    by_partition: dict[str, tuple[int, Position]]  # with the partition's leader epoch


# Both by node id, and within a row by `label`.
POSITIONS = Table("positions", Positions)
CLEANED = Table("cleaned", dict[str, int])  # the offset below which a replica has been compacted


def label(topic_id: bytes, index: int) -> str:
    return f"{uuid_to_text(topic_id)}:{index}"


def conditions_of(image: Image, topic: Topic) -> Callable[[int], Conditions]:
    """The conditions for each of the topic's partitions, by index."""
    config = image.config.log_config(topic.config)
    running = image.brokers.keys()
    leaving = [node_id for node_id, broker in image.brokers.items() if broker.leaving]
    terms = running, leaving, config.min_insync_replicas, config.unclean_leader_election_enable
    usual = Conditions(*terms)

    def conditions_at(index: int) -> Conditions:
        state = topic.partitions[index]
        if state.leader != NO_LEADER:
            return usual
        positions, name = {}, label(topic.id, index)
        for replica in running & state.replicas:
            report = image.rows(POSITIONS).get(str(replica))
            if report and report.incarnation == image.brokers[replica].incarnation:
                epoch, position = report.by_partition.get(name, (None, None))
                if position and epoch == state.leader_epoch:
                    positions[replica] = position
        return Conditions(*terms, positions)

    return conditions_at
