"""The metadata file and the reserve, with the power cut after every write, sync and rename."""

import errno
import random

import pytest

from broker.metadata.sqlite import FILE_NAME, SqliteStore
from broker.metadata.store import StoreUnavailable
from broker.security.tables import CREDENTIALS
from storage.directory.reserve import RESERVE_FILE, Reserve
from storage.fs.files import Space, UnsyncedFiles
from tests.broker.metadata.sqlite_vfs import sqlite_through
from tests.storage.crashes.disk import (
    Disk,
    cut_power,
    lose_all,
    lose_at_random,
    lose_bytes,
    lose_nothing,
    present,
)
from tests.storage.rig import files_under

ANN, SECRET = CREDENTIALS.key("ann"), b"her verifier"
WRITES = (
    {"topics/a": b"1", ANN: SECRET},
    {"topics/a": b"2" * 3000, "topics/b": b"3" * 6000},
    {ANN: None, "topics/a": None},
)
RESERVE_BYTES = 32_768


class SmallDisk(Disk):
    """Once it is `crowded`, it is full for as long as the reserve is whole. It lacks fallocate."""

    crowded = False

    def __init__(self, root, *rest, **options):
        super().__init__(root, *rest, **options)
        self.reserve = Reserve(str(root), self)

    def space(self, path):
        return Space(8 * RESERVE_BYTES, 0)

    def write(self, file, data, position):
        if self.crowded and self.reserve.size() == RESERVE_BYTES:
            raise OSError(errno.ENOSPC, "No space left on device")
        super().write(file, data, position)


@pytest.fixture(autouse=True)
def without_fallocate(monkeypatch):
    monkeypatch.delattr("os.posix_fallocate", raising=False)


def after(writes):
    rows = {key: value for changes in writes for key, value in changes.items()}
    return {key: value for key, value in rows.items() if value is not None}


async def crashes_of(root, disk_class, *, crowded=False):
    """Each distinct disk that a power cut can leave, with how many writes had returned by then."""
    steps, returned = [], 0
    disk = disk_class(root, on_step=lambda _: steps.append((dict(disk.nodes), returned)))
    disk.reserve.fill()
    with sqlite_through(disk):
        store = SqliteStore(root / FILE_NAME, disk)
        try:
            for changes in WRITES:
                await store.write(changes, {})
                returned += 1
                disk.on_step("returned")
                disk.crowded = crowded
        finally:
            await store.close()
    assert disk.reserve.size() == RESERVE_BYTES // (2 if crowded else 1)
    losses = (lose_nothing, lose_all, lose_bytes, *[lose_at_random(random.Random(1))] * 3)
    left = ((cut_power(nodes, lose), count) for nodes, count in steps for lose in losses)
    return {(present(nodes), count): (nodes, count) for nodes, count in left}.values()


async def check_each(root, crashes):
    for nodes, returned in crashes:
        await check_restart(root, nodes, returned)


async def check_restart(root, nodes, returned):
    disk = SmallDisk(root, nodes)
    store = SqliteStore(root / FILE_NAME, UnsyncedFiles())
    try:
        rows = (await store.list("")).changes
    finally:
        await store.close()
    assert rows in (after(WRITES[:returned]), after(WRITES[: returned + 1]))
    assert ANN in rows or not any(SECRET in each for each in files_under(root).values())
    disk.reserve.fill()
    assert (root / RESERVE_FILE).stat().st_size == RESERVE_BYTES


@pytest.mark.parametrize("crowded", [False, True])
async def test_a_write_is_whole_or_absent_and_one_that_returned_stays(tmp_path, crowded):
    crashes = await crashes_of(tmp_path / "data", SmallDisk, crowded=crowded)
    assert len(crashes) > 50
    await check_each(tmp_path / "data", crashes)


async def test_the_check_notices_a_database_that_is_not_synced(tmp_path):
    class Careless(SmallDisk):
        def open_database(self, path):
            return UnsyncedFiles().open_database(path)

    crashes = await crashes_of(tmp_path / "data", Careless)
    with pytest.raises((AssertionError, StoreUnavailable)):
        await check_each(tmp_path / "data", crashes)
