"""What a broker still knows after it is stopped or killed."""

import shutil

import pytest

from harness.batches import batch
from harness.brokers import StartFailed
from harness.client import succeeded, unique_name
from harness.segments import ROLLING, segment_bases, segment_file, write_segments
from harness.workload.faults import survive_kills
from harness.workload.running import BROKER_SETTINGS
from protocol.messages.find_coordinator import FindCoordinatorRequest
from protocol.messages.init_producer_id import InitProducerIdRequest
from protocol.messages.join_group import JoinGroupRequest, JoinGroupRequestProtocol
from protocol.messages.offset_fetch import OffsetFetchRequest


def leader_epoch(client, topic):
    return client.metadata([topic]).topics[0].partitions[0].leader_epoch


def test_a_restart_clean_or_not_loses_nothing_acknowledged(start_broker):
    broker = start_broker()
    client, written = broker.connect(), []
    topic, doomed = client.create_topic(2, ROLLING), client.create_topic()
    write_segments(client, topic, [[b"old"], [b"less old"]])
    client.delete_topic(doomed)
    for kill in (False, True):
        for acks in (1, -1):
            written.append(f"{kill=}, {acks=}".encode())
            succeeded(client.try_produce(topic, batch(written[-1]), acks=acks))
        client = broker.restart(kill=kill).connect()
        assert client.values(topic) == [b"old", b"less old", *written]
        assert client.offsets(topic) == list(range(2 + len(written)))
        assert [(each.name, len(each.partitions)) for each in client.metadata().topics] == [
            (topic, 2)
        ]


@pytest.mark.cordwood_only("Kafka checkpoints the start later, and raises the epoch at any start")
def test_deleted_records_stay_deleted_and_only_an_unclean_start_raises_the_epoch(start_broker):
    broker = start_broker({"log.retention.check.interval.ms": 600_000})
    client = broker.connect()
    topic = client.create_topic()
    client.produce(topic, b"a", b"b", b"c")
    client = broker.restart().connect()
    assert leader_epoch(client, topic) == 0
    succeeded(client.try_delete_records(topic, 2))
    client = broker.restart(kill=True).connect()
    assert client.values(topic) == [b"c"]
    assert leader_epoch(client, topic) == 1
    client.produce(topic, b"d")
    assert [each.header.leader_epoch for each in client.fetch_batches(topic)] == [0, 1]


@pytest.mark.cordwood_only("Kafka deletes all that follows damage")
def test_damage_is_quarantined_and_named_and_a_torn_tail_is_cut(start_broker):
    broker = start_broker({"cordwood.write.caching": True})  # or the journal would mend it
    client = broker.connect()
    damaged, torn = client.create_topic(config=ROLLING), client.create_topic()
    write_segments(client, damaged, [[b"first"]])
    for value in (b"second", b"third", b"fourth"):
        client.produce(damaged, value)
    client.produce(torn, b"whole")
    broker.kill()
    segment, position = segment_file(broker.partition_dir(damaged), 1), len(batch(b"second"))
    segment.write_bytes(segment.read_bytes().replace(b"third", b"THIRD"))
    with segment_file(broker.partition_dir(torn), 0).open("ab") as file:
        file.write(batch(b"torn")[:-3])

    client = broker.start().connect()
    (line,) = broker.events("quarantined damaged bytes", partition=f"{damaged}-0")
    assert (line["file"], line["position"]) == (str(segment), position)
    (quarantined,) = (broker.data_dir / "quarantine").glob("*/*")
    assert str(quarantined) == line["moved_to"] and b"THIRD" in quarantined.read_bytes()
    assert client.offsets(damaged) == segment_bases(broker.partition_dir(damaged)) == [0, 1, 3]
    assert broker.events("cut torn tail", partition=f"{torn}-0")
    assert client.produce(torn, b"next") == 1
    assert client.values(torn) == [b"whole", b"next"]


@pytest.mark.cordwood_only("Kafka takes too long to start; tests/soak does this 200 times")
def test_real_clients_lose_nothing_through_a_few_kills(start_broker):
    survive_kills(start_broker(BROKER_SETTINGS), 3)


@pytest.mark.cordwood_only("it reads our log, and Kafka needs each directory formatted")
def test_partitions_are_spread_over_several_directories_and_found_again(start_broker, tmp_path):
    broker = start_broker({"log.dirs": f"{tmp_path / 'a'},{tmp_path / 'b'}"})
    client = broker.connect()
    topic = client.create_topic(4, ROLLING)
    for index in range(4):
        write_segments(client, topic, [[b"old"], [b"%d" % index]], partition=index)
    assert [len(list(each.glob(f"{topic}-*"))) for each in broker.data_dirs] == [2, 2]
    (roll,) = broker.events("segment rolled", partition=f"{topic}-0")
    assert (roll["reason"], roll["closed_bytes"]) == ("segment.ms", len(batch(b"old")))

    broker.settings["log.dirs"] = f"{tmp_path / 'b'},{tmp_path / 'a'}"
    client = broker.restart(kill=True).connect()
    assert [client.values(topic, n) for n in range(4)] == [[b"old", b"%d" % n] for n in range(4)]

    broker.stop()
    for source in (tmp_path / "a").glob(f"{topic}-*"):
        shutil.copytree(source, tmp_path / "b" / source.name)
    with pytest.raises(StartFailed, match=r"Partition \S+ is in \S+ and "):
        broker.start()


@pytest.mark.cordwood_only("Kafka answers 'not yet' while it creates topics and loads coordinators")
def test_the_first_requests_after_a_start_need_no_retry(start_broker):
    broker = start_broker(started=False)
    for _ in ("new", "restarted"):
        client = broker.start().connect()
        succeeded(client.call(FindCoordinatorRequest(key="group"), 3))
        join = JoinGroupRequest(unique_name(), 60_000, 60_000, protocol_type="test")
        join.protocols = [JoinGroupRequestProtocol("any", b"")]
        succeeded(client.call(join, 3))
        succeeded(client.call(OffsetFetchRequest(group_id="group", topics=None), 7))
        succeeded(client.call(InitProducerIdRequest("transactions", 60_000), 4))
        succeeded(client.call(InitProducerIdRequest(None), 4))
        broker.kill()
