"""However much a coordinator wants to know, it asks in requests of a bounded size."""

from broker.cluster.ends import ENTRIES_PER_REQUEST, _requests
from protocol.topic_partition import TopicPartition


def test_every_offset_is_asked_for_once():
    sizes = [1, 1999, 2000, 2001, 7000, *[3] * 2000]
    wanted = {TopicPartition("t", index): set(range(size)) for index, size in enumerate(sizes)}
    asked = {place: [] for place in wanted}
    for request in _requests(wanted, list(wanted)):
        assert sum(1 + len(each.offsets) for each in request.partitions) <= 2 * ENTRIES_PER_REQUEST
        assert len({each.index for each in request.partitions}) == len(request.partitions)
        for each in request.partitions:
            asked[each.topic, each.index] += each.offsets
    assert asked == {place: sorted(offsets) for place, offsets in wanted.items()}
