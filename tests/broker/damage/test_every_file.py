"""Each kind of file is removed, cut and flipped in turn.

Either the broker then serves exactly what it served before, or both it and `verify` say so.
"""

import shutil
from contextlib import ExitStack
from functools import partial

import pytest

from broker.cli.verification.directory import verify
from harness.brokers import Cordwood, StartFailed
from harness.segments import read_checkpoint, segment_file
from harness.waiting import wait_until
from protocol.records.batch import HEADER_SIZE
from tests.broker.damage.rig import HARMS, SETTINGS, fill, flip, served, unwell

PARTITION_FILES = [
    *(f"{base:020d}{kind}" for base in (0, 8, 16) for kind in (".log", ".txnindex")),
    *(f"{base:020d}{kind}" for base in (8, 16) for kind in (".index", ".timeindex")),
    *(f"{offset:020d}.snapshot" for offset in (8, 24)),
    "leader-epoch-checkpoint",
    "manifest",
]
DIRECTORY_FILES = ["inventory", "*-offset-checkpoint", "meta.properties", "metadata.sqlite3"]


def harm_file(name, harm, folder):
    HARMS[harm](folder / name)


def remove_segment(base, folder):
    for path in folder.glob(f"{base:020d}.*"):
        path.unlink()


def flip_header(base, batch, position, bits, folder):
    path, start = segment_file(folder, base), 0
    starts, data = [], path.read_bytes()
    while start + HEADER_SIZE <= len(data):
        starts.append(start)
        start += 12 + int.from_bytes(data[start + 8 : start + 12])
    flip(path, starts[batch] + position, bits)


CASES = {
    **{
        f"{harm} {name}": partial(harm_file, name, harm)
        for name in PARTITION_FILES
        for harm in HARMS
    },
    **{
        f"{harm} the id": partial(harm_file, "partition.metadata", harm)
        for harm in ("remove", "cut")
    },
    **{f"remove segment {base}": partial(remove_segment, base) for base in (0, 8, 16)},
    **{
        f"flip the {field} of batch {batch} in {base}": partial(flip_header, base, batch, *where)
        for base, batch in ((8, 0), (8, 3), (16, -1))
        for field, where in {
            "offset a little": (7, 1),
            "offset a lot": (5, 1),
            "length": (11, 4),
            "epoch": (15, 2),
        }.items()
    },
    "remove the folder": shutil.rmtree,
    "empty the folder": lambda folder: [path.unlink() for path in folder.iterdir()],
}


@pytest.fixture(scope="module")
def harmed(tmp_path_factory):
    """One start serves all cases, each of which has a topic."""
    with Cordwood(tmp_path_factory.mktemp("harmed"), SETTINGS) as broker:
        client, before = broker.connect(), {}
        for case in CASES:
            fill(broker, client, topic := client.create_topic())
            before[case] = topic, served(client, topic)
        broker.stop()
        assert verify(broker.data_dir).damage == []
        for case, harm in CASES.items():
            harm(broker.partition_dir(before[case][0]))
        yield broker, before, verify(broker.data_dir), broker.start().connect()


@pytest.mark.parametrize("case", CASES)
def test_a_partitions_file(harmed, case):
    broker, before, verification, client = harmed
    topic, expected = before[case]
    found = served(client, topic)
    is_reported = any(reason["topic"] == topic for reason in unwell(broker))
    if ".log" not in case and not any(
        word in case for word in ("segment", "offset", "length", "folder")
    ):
        assert (found, is_reported) == (expected, False)
    elif found != expected:
        assert is_reported
        assert any(f"{topic}-0" in each.file for each in verification.damage)
    if found:
        _, end_offset, _, committed = found
        assert end_offset >= expected[1]
        assert committed == [value for value in expected[3] if value in committed]


@pytest.fixture(scope="module")
def killed(tmp_path_factory):
    """A directory after a power cut: the records of its second topic are only in the journal."""
    settings = SETTINGS | {"replica.high.watermark.checkpoint.interval.ms": 20}
    with Cordwood(tmp_path_factory.mktemp("killed"), settings | {"cordwood.fsync": True}) as broker:
        client = broker.connect()
        fill(broker, client, old := client.create_topic())
        client = broker.restart().connect()
        new = client.create_topic()
        for number in range(20):
            client.produce(new, b"in the journal %d" % number)
        watermarks = broker.data_dir / "replication-offset-checkpoint"
        wait_until(lambda: read_checkpoint(watermarks).get((new, 0)) == 20)
        before = client.metadata().cluster_id, {each: served(client, each) for each in (old, new)}
    segment_file(broker.partition_dir(new), 0).write_bytes(b"")
    return broker.data_dir, before


def harm_directory_file(path, harm):
    data = path.read_bytes()
    if path.suffix == ".journal":  # without the zeros that are written ahead
        path.write_bytes(data.rstrip(b"\0") + b"\0")
    if harm == "flip" and path.name == "meta.properties":
        flip(path, data.index(b"cluster.id=") + 15)
    elif harm == "flip" and path.suffix == ".sqlite3":
        flip(path, data.rindex(b'"config"') - 4)
    elif harm == "flip" and path.name.endswith("checkpoint"):
        flip(path, -2, 4)
    else:
        HARMS[harm](path)


@pytest.mark.parametrize(
    ("name", "harm"),
    [("", ""), *((name, harm) for name in (*DIRECTORY_FILES, "*.journal") for harm in HARMS)],
)
def test_a_directorys_file(killed, tmp_path, name, harm):
    source, (cluster_id, before) = killed
    broker = Cordwood(tmp_path, SETTINGS)
    shutil.copytree(source, broker.data_dir, ignore=shutil.ignore_patterns(".reserve"))
    paths = list(broker.data_dir.glob(name)) if name else []
    assert paths or not name
    for path in paths:
        harm_directory_file(path, harm)
    damage = verify(broker.data_dir).damage
    try:
        broker.start()
    except StartFailed:
        assert damage and "meta" in broker.log_text().splitlines()[-1]
        return
    with ExitStack() as stack:
        stack.callback(broker.kill)
        client = broker.connect()
        found = client.metadata().cluster_id, {topic: served(client, topic) for topic in before}
        if name == "*.journal":
            assert damage and unwell(broker)
            assert [each[1] for each in found[1].values()] == [24, 20]
        else:
            assert (found, unwell(broker)) == ((cluster_id, before), [])
            assert name or not damage
