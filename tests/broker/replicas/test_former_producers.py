from broker.replicas.former_producers import MAX_REMEMBERED, FormerProducers
from protocol.topic_partition import TopicPartition
from storage.log.producers import Producer, Producers


def test_the_oldest_deletion_is_forgotten_first():
    former, producers = FormerProducers(), Producers()
    producers.by_id = dict.fromkeys(range(MAX_REMEMBERED // 2), Producer(0))
    for name in "abac":
        former.add(TopicPartition(name, 0), producers)
    assert [7 in former.of(TopicPartition(name, 0)) for name in "abc"] == [True, False, True]
    assert 7 not in former.of(TopicPartition("a", 1))
