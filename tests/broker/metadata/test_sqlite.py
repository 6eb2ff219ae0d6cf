"""What a single node's metadata files keep of rows that are gone."""

import random
import sqlite3
from contextlib import closing

from broker.metadata.sqlite import FILE_NAME, SqliteStore
from broker.security.tables import CREDENTIALS
from storage.fs.files import UnsyncedFiles

ANN, SECRET = CREDENTIALS.key("ann"), b"her verifier"


def files_with(folder, content):
    return [path.name for path in folder.iterdir() if content in path.read_bytes()]


async def test_no_file_keeps_a_verifier_that_was_removed_or_replaced(tmp_path):
    store, dice, verifiers = (
        SqliteStore(tmp_path / FILE_NAME, UnsyncedFiles()),
        random.Random(1),
        {},
    )
    for _ in range(100):
        key = CREDENTIALS.key(dice.randrange(30))
        old, verifiers[key] = verifiers.get(key), dice.choice([None, dice.randbytes(300)])
        await store.write({key: verifiers[key]}, {})
        assert old is None or not files_with(tmp_path, old[:16])
    assert (await store.list("")).changes == {key: new for key, new in verifiers.items() if new}
    await store.close()


async def test_a_copy_outside_the_row_goes_with_it(tmp_path):
    store = SqliteStore(path := tmp_path / FILE_NAME)
    await store.write({ANN: SECRET}, {})
    await store.close()
    with path.open(
        "r+b"
    ) as file:  # where SQLite now and then leaves one: in a page's unused middle
        file.seek(-2000, 2)
        file.write(SECRET)
    store = SqliteStore(path)
    await store.write({ANN: None}, {})
    assert not files_with(tmp_path, SECRET)
    await store.close()


async def test_what_a_crash_or_an_earlier_release_left_goes_at_the_start(tmp_path):
    store = SqliteStore(path := tmp_path / FILE_NAME)
    await store.write({ANN: SECRET, "topics/t": b"kept"}, {})
    await store.close()
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.executescript("PRAGMA journal_mode = PERSIST; PRAGMA secure_delete = OFF")
        database.execute("PRAGMA user_version = 0")  # an earlier release kept no checksum
        database.execute("DELETE FROM entries WHERE key = ?", (ANN,))
    assert len(files_with(tmp_path, SECRET)) == 2
    store = SqliteStore(path)
    assert (await store.list("")).changes == {"topics/t": b"kept"}
    assert not files_with(tmp_path, SECRET)
    await store.close()
