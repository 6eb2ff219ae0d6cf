"""A broker that starts on damaged files."""

import json
import os

import pytest

from harness.segments import segment_file


@pytest.mark.cordwood_only("Kafka drops all that follows damage, and trusts indexes once synced")
def test_damage_is_reported_and_costs_only_the_damaged_batches(start_broker):
    broker = start_broker({"cordwood.write.caching": True})  # or the journal would mend it
    client = broker.connect()
    topics = [client.create_topic(config={"index.interval.bytes": 1}) for _ in range(3)]

    def fill(topic):
        for number in range(5):
            client.produce(topic, b"value %d" % number)

    fill(topics[0])
    client = broker.restart().connect()
    fill(topics[1])
    fill(topics[2])
    broker.kill()

    misindexed, flipped, torn = (segment_file(broker.partition_dir(topic), 0) for topic in topics)
    size = flipped.stat().st_size // 5
    misindexed.with_suffix(".index").write_bytes(b"\x55" * 32)
    flipped.write_bytes(flipped.read_bytes().replace(b"value 2", b"value !"))
    os.truncate(torn, 5 * size - 1)

    client = broker.start().connect()
    assert [client.offsets(t) for t in topics] == [[0, 1, 2, 3, 4], [0, 1, 3, 4], [0, 1, 2, 3]]
    lines = [json.loads(line) for line in broker.log_text().splitlines() if '"file"' in line]
    assert {(line["event"], line["file"], line.get("position")) for line in lines} == {
        ("rebuilt index", str(misindexed), None),
        ("quarantined damaged bytes", str(flipped), 2 * size),
        ("cut torn tail", str(torn), 4 * size),
    }
    (kept,) = (broker.data_dir / "quarantine" / f"{topics[1]}-0").iterdir()
    assert kept.read_bytes().endswith(b"value !\0")
