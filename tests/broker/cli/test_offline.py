"""dump and verify."""

import shutil

import pytest

from harness.batches import Record, batch, patched
from harness.transactions import Transactor
from tests.broker.admin.api import Api

FIRST = f"{0:020}"


@pytest.fixture(scope="module")
def original(broker_starter, broker_kind):
    """A stopped broker's data: offsets 0 to 7 in a closed segment, and 8 in the active one."""
    with broker_starter(broker_kind) as start:
        broker = start({"transaction.state.log.num.partitions": 1})
        client, api = broker.connect(), Api(broker)
        api.post("topics", name="t", config={"index.interval.bytes": 1})
        for codec in ("none", "gzip", "lz4"):
            client.produce("t", Record(b"k", b"v" * 200), Record(b"\xff", None), codec=codec)
        Transactor(client).init().send("t", b"undone").abort()
        api.post("topics/t/roll")
        client.produce("t", b"last")
        assert broker.stop() == 0
        return broker.data_dir


@pytest.fixture
def data(original, tmp_path):
    return shutil.copytree(original, tmp_path / "data", ignore=shutil.ignore_patterns(".reserve"))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def flip(path, position):
    content = bytearray(path.read_bytes())
    content[position] ^= 0x40
    path.write_bytes(content)


def test_dump_reads_each_kind_of_file(run, data):
    folder = data / "t-0"
    batches = run.json_lines("dump", folder / f"{FIRST}.log")
    assert [each["codec"] for each in batches[:3]] == ["none", "gzip", "lz4"]
    assert (
        batches[1]["records"][1].items()
        >= {"offset": 3, "key_base64": "/w==", "value": None}.items()
    )
    assert batches[-1]["marker"] == "abort"
    assert "abort marker" in run("dump", folder / f"{FIRST}.log", "--batches")
    expected = [{"offset": each["last_offset"], "position": each["position"]} for each in batches]
    assert run.json_lines("dump", folder / f"{FIRST}.index") == expected[1:]
    latest = run.json_lines("dump", folder / f"{FIRST}.timeindex")[-1]["timestamp"]
    assert latest == max(each["max_timestamp"] for each in batches)
    (aborted,) = run.json_lines("dump", folder / f"{FIRST}.txnindex")
    assert (aborted["first_offset"], aborted["marker_offset"]) == (6, 7)
    (producer,) = run.json_lines("dump", max(folder.glob("*.snapshot")))
    assert producer["producer_id"] == aborted["producer_id"]
    assert "POSITION" in run("dump", folder / f"{FIRST}.index")
    run("dump", data / "meta.properties", status=2)


def test_dump_goes_on_after_a_bad_batch(run, data):
    flip(path := data / "t-0" / f"{FIRST}.log", 100)
    output = run("dump", path, status=5)
    assert "DAMAGED: its CRC is wrong" in output and "value=undone" in output


def test_sound_data_passes_and_is_not_changed(run, data):
    before = contents(data)
    found = run.json("verify", data, "--deep")
    assert (found["partitions"], found["damage"], found["notes"]) == (2, [], [])
    assert "1 partition, 2 segments, 8 records" in run("verify", data / "t-0")
    assert contents(data) == before
    run("verify", data.parent, status=2)


@pytest.mark.parametrize(
    ("name", "position", "problem"),
    [
        (f"t-0/{FIRST}.log", 100, "CRC"),
        (f"t-0/{FIRST}.log", 7, "below"),
        (f"t-0/{FIRST}.log", 8, "ends inside"),
        (f"t-0/{FIRST}.log", 16, "no batch"),
        (f"t-0/{FIRST}.index", 7, "no batch with offset"),
        (f"t-0/{FIRST}.timeindex", -2, "outside"),
        (f"t-0/{8:020}.snapshot", 12, "parsed"),
        ("t-0/partition.metadata", 0, "parsed"),
        ("recovery-point-offset-checkpoint", 0, "parsed"),
    ],
)
def test_damage_is_found(run, data, name, position, problem):
    flip(data / name, position)
    damage = run.json("verify", data, status=5)["damage"]
    assert any(each["file"] == str(data / name) and problem in each["problem"] for each in damage)


def test_a_torn_tail_is_damage_only_if_it_was_synced(run, data):
    active = data / "t-0" / f"{8:020}.log"
    whole = active.read_bytes()
    active.write_bytes(whole + whole[:30])
    assert "ends inside" in run.json("verify", data)["notes"][0]["problem"]
    active.write_bytes(whole[:30])
    assert "9 was synced" in run("verify", data, status=5)


def test_deep_finds_what_a_crc_cannot(run, tmp_path):
    (tmp_path / f"{FIRST}.log").write_bytes(patched(batch(b"only"), count=2))
    run("verify", tmp_path)
    run("verify", tmp_path, "--deep", status=5)
