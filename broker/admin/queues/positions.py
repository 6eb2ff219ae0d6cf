"""How far each group's dead letters have been sent back."""

from broker.admin.records.fetching import EARLIEST, LATEST, offsets_at
from broker.metadata.image import Image
from broker.metadata.reports import label
from broker.metadata.store import Changes
from broker.metadata.table import Table
from broker.metadata.topics import Topic
from broker.requests.any_broker import AnyBroker
from protocol.errors import KafkaError
from protocol.uuids import uuid_to_text

# By group, and then by the `label` of a dead-letter partition: the offset of its next letter.
REDRIVEN = Table("redriven", dict[str, int])


async def unsent_ranges(
    brokers: AnyBroker, image: Image, group_id: str, letters: Topic
) -> list[range]:
    """For each partition of the dead-letter topic."""
    indexes, positions = range(len(letters.partitions)), image.rows(REDRIVEN).get(group_id, {})
    starts, ends = [await offsets_at(brokers, letters, indexes, t) for t in (EARLIEST, LATEST)]
    ranges = []
    for index in indexes:
        start, end = starts[index], ends[index]
        if isinstance(start, KafkaError):
            raise start
        if isinstance(end, KafkaError):
            raise end
        ranges.append(range(max(start, positions.get(label(letters.id, index), 0)), end))
    return ranges


def advanced(group_id: str, partition: str, offset: int, image: Image) -> Changes:
    """It also forgets the group's positions in topics that have been deleted."""
    known = image.rows(REDRIVEN).get(group_id, {})
    ids = {uuid_to_text(each) for each in image.topics_by_id}
    positions = {each: known[each] for each in known if each.partition(":")[0] in ids}
    return REDRIVEN.put(group_id, positions | {partition: max(offset, known.get(partition, 0))})
