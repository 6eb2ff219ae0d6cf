import subprocess
import sys

import pytest

from protocol.topic_partition import TopicPartition
from storage.directory.directory import (
    Contents,
    DirectoryRefused,
    KafkaDirectory,
    LogDirectory,
    inspect_directory,
)
from storage.fs.folder import OpenFiles
from tests.storage.rig import CONFIG, PARTITION, TOPIC_ID, FullDisk, Rig, files_under

# A JVM locks a file in this way.
HOLD_LOCK = "import fcntl, sys; fcntl.lockf(f := open(sys.argv[1], 'w'), 2); print(); input()"


def inspect(path):
    return inspect_directory(str(path))


def test_inspecting_changes_nothing_and_ignores_strangers(rig):
    assert inspect(rig.root / "absent") == Contents(None, None, {})
    for name in ("lost+found", "quarantine", "events-01", "events-0.bak"):
        (rig.root / name).mkdir()
    (rig.root / "file-1").touch()
    before = files_under(rig.root)
    assert inspect(rig.root) == Contents("cluster", 1, {PARTITION: TOPIC_ID})
    assert files_under(rig.root) == before and not (rig.root / "absent").exists()


@pytest.mark.parametrize(
    ("meta", "kind", "message"),
    [
        (b"version=1\ncluster.id=a\nnode.id=1\n", KafkaDirectory, "Apache Kafka"),
        (b"version=0\nbroker.id=1\n", KafkaDirectory, "Apache Kafka"),
        (b"cordwood.format.version=3\n", DirectoryRefused, "format 3"),
        (b"cordwood.format.version=1\ncluster.id=a\n", DirectoryRefused, "no node.id"),
        (b"\xff\xfe", DirectoryRefused, "damaged"),
    ],
)
def test_refusals(tmp_path, meta, kind, message):
    (tmp_path / "meta.properties").write_bytes(meta)
    with pytest.raises(DirectoryRefused, match=message) as caught:
        inspect(tmp_path)
    assert caught.type is kind and "\n" not in str(caught.value)


def test_one_broker_at_a_time(rig):
    with pytest.raises(DirectoryRefused, match="in use"):
        Rig(rig.root).start()
    rig.stop()
    assert Rig(rig.root).start().directory.was_clean


def test_kafkas_kind_of_lock_is_respected(tmp_path):
    command = [sys.executable, "-c", HOLD_LOCK, tmp_path / ".lock"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        with pytest.raises(DirectoryRefused, match="in use"):
            Rig(tmp_path).start()
        holder.communicate(b"\n")


def test_a_path_that_cannot_be_a_directory_is_refused(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(DirectoryRefused, match="Cannot write"):
        Rig(tmp_path / "file" / "data").start()
    with pytest.raises(DirectoryRefused, match="Cannot read"):
        inspect(tmp_path / "file")


def test_a_crash_while_loading_makes_the_next_start_unclean(rig):
    """KAFKA-10471."""
    assert rig.directory.was_clean
    rig.stop()
    rig.open_directory()
    assert rig.directory.was_clean
    rig.open_directory()
    assert not rig.directory.was_clean


def test_a_new_directory_on_a_full_disk_gets_its_identity_later(tmp_path):
    rig = Rig(tmp_path, FullDisk())
    rig.files.full = True
    rig.open_directory()
    with pytest.raises(OSError, match="No space"):
        rig.create()
    assert inspect(tmp_path) == Contents(None, None, {})
    rig.files.full = False
    rig.directory.prepare_checkpoint({}).run()
    assert inspect(tmp_path).cluster_id == "cluster"


def test_a_half_made_partition_blocks_nothing(rig):
    (rig.path / "partition.metadata").write_bytes(b"vers")
    assert inspect(rig.root).partitions == {}
    rig.start().append(b"v")
    with pytest.raises(FileExistsError):
        rig.create()


def test_a_lost_topic_id_is_reported_and_can_be_put_back(rig):
    rig.append(b"v")
    (rig.path / "partition.metadata").unlink()
    assert inspect(rig.root).partitions == {PARTITION: None}
    rig.start()
    assert inspect(rig.root).partitions == {PARTITION: TOPIC_ID}


def mark_offsets(rig):
    rig.fill(2)
    rig.flush()
    rig.log.raise_start_offset(3)
    rig.log.cleaner_offset, rig.log.high_watermark = 10, 15


def marks(log):
    return log.start_offset, log.cleaner_offset, log.high_watermark


def test_checkpoints_are_in_kafkas_format_and_come_back(start):
    rig = start(compact=True)
    mark_offsets(rig)
    rig.checkpoint()
    assert rig.directory.prepare_checkpoint({PARTITION: rig.log}) is None
    assert {path.name: path.read_text() for path in rig.root.glob("*-checkpoint")} == {
        "log-start-offset-checkpoint": "0\n1\nevents 0 3\n",
        "cleaner-offset-checkpoint": "0\n1\nevents 0 10\n",
        "replication-offset-checkpoint": "0\n1\nevents 0 15\n",
        "recovery-point-offset-checkpoint": "0\n1\nevents 0 20\n",
    }
    assert marks(rig.start().log) == (3, 10, 15)


def test_a_partition_that_is_not_open_keeps_its_checkpoints(start):
    rig = start(compact=True)
    mark_offsets(rig)
    rig.stop()
    rig.open_directory()
    other = TopicPartition("other", 0)
    rig.directory.prepare_checkpoint(
        {other: rig.directory.create_log(other, TOPIC_ID, CONFIG)}
    ).run()
    assert marks(rig.start().log) == (3, 10, 15)


def test_a_failed_checkpoint_is_made_up_for(start):
    rig = start(FullDisk(), compact=True)
    mark_offsets(rig)
    rig.files.full = True
    with pytest.raises(OSError, match="No space"):
        rig.checkpoint()
    rig.files.full = False
    rig.checkpoint()
    assert marks(rig.start().log) == (3, 10, 15)


def test_a_malformed_checkpoint_is_named_and_the_inventory_stands_in(rig):
    mark_offsets(rig)
    rig.stop()
    (rig.root / "replication-offset-checkpoint").write_text("0\n2\nevents 0 15\n")
    assert marks(rig.start().log) == (3, None, 15)
    assert rig.directory.malformed_checkpoints == ["replication-offset-checkpoint"]


@pytest.mark.parametrize("restarts_between", [True, False])
def test_a_namesake_inherits_nothing(start, restarts_between):
    rig = start(compact=True)
    mark_offsets(rig)
    rig.checkpoint()
    rig.log.raise_start_offset(4)
    late = rig.directory.prepare_checkpoint({PARTITION: rig.log})
    rig.directory.discard(PARTITION, rig.log)
    if restarts_between:
        rig.start()
    else:
        rig.create()
        late.run()
    rig.fill(2)
    assert marks(rig.start().log) == (0, None, 0)


def test_a_discarded_partition_waits_to_be_erased(rig):
    partition = TopicPartition("x" * 249, 12345)
    rig.directory.discard(partition, rig.directory.create_log(partition, TOPIC_ID, CONFIG))
    assert list(inspect(rig.root).partitions) == [PARTITION]
    (folder,) = rig.directory.leftovers()
    folder.erase()
    assert list(rig.root.glob("x*")) == []


def test_idle_partitions_hold_no_descriptors(rig):
    rig.fill(2)
    rig.stop()
    directory = LogDirectory(str(rig.root), rig.files, open_files := OpenFiles(1000), rig.clock)
    directory.open("cluster", 1)
    assert directory.open_log(PARTITION, CONFIG, 1000, TOPIC_ID).end_offset == 20
    assert len(open_files) == 0


def test_a_folder_whose_name_differs_only_by_case_is_neither_shared_nor_erased(rig, monkeypatch):
    (rig.root / "Events-0").symlink_to(rig.path)  # found by that name, and listed by the other
    monkeypatch.setattr("os.listdir", lambda _: [rig.path.name])
    with pytest.raises(FileExistsError, match="ignores case"):
        rig.directory.create_log(TopicPartition("Events", 0), bytes(16), CONFIG)
    monkeypatch.undo()
    assert inspect_directory(str(rig.root)).partitions[PARTITION] == TOPIC_ID
