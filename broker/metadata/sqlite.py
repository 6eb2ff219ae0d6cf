"""A single node's metadata store: one SQLite file in the data directory."""

import asyncio
import sqlite3
from collections.abc import AsyncIterator, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import structlog

from broker.metadata.store import Changes, StoreUnavailable, Update
from protocol.records.batch import crc32c
from storage.directory.reserve import Reserve
from storage.fs.files import Files

log = structlog.get_logger()

FILE_NAME = "metadata.sqlite3"
JOURNAL_SUFFIX = "-journal"
_SECRET_ROWS = "scram-credentials/"

T = TypeVar("T")

# A journal that persists keeps its disk space, so small writes still succeed on a full disk.
_SETUP = """
PRAGMA journal_mode = PERSIST;
PRAGMA journal_size_limit = 262144;
PRAGMA secure_delete = ON;
PRAGMA temp_store = MEMORY;
CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID;
"""


def _checksum_of(rows: Iterable[tuple[object, object]]) -> int:
    """31 bits, from which a row is taken out in the same way as it is put in."""
    checksum = 0
    for key, value in rows:
        if not (isinstance(key, str) and isinstance(value, bytes)):
            raise sqlite3.DatabaseError("it is damaged: a row has the wrong type")
        checksum ^= crc32c(value, crc32c(key.encode())) >> 1
    return checksum


class SqliteStore:
    """The directory's lock makes this process the only writer, so revisions need not be stored."""

    def __init__(self, path: Path, files: Files | None = None) -> None:
        self._files = files or Files()
        self._path = path
        self._journal = Path(f"{path}{JOURNAL_SUFFIX}")
        self._needs_vacuum = False
        self._thread = ThreadPoolExecutor(1, "metadata")
        self._connection: sqlite3.Connection | None = None
        self._revision = 0
        self._checksum = 0  # of all rows. SQLite has none, so it is kept as the `user_version`
        self._updates: asyncio.Queue[Update] = asyncio.Queue()

    async def list(self, prefix: str) -> Update:
        def select(database: sqlite3.Connection) -> Update:
            query = "SELECT key, value FROM entries WHERE substr(key, 1, length(?1)) = ?1"
            return Update(self._revision, dict(database.execute(query, (prefix,))))

        return await self._run(select)

    async def write(self, changes: Changes, expected: Changes) -> int | None:
        loop = asyncio.get_running_loop()

        def transact(database: sqlite3.Connection) -> int | None:
            for key, value in expected.items():
                row = database.execute("SELECT value FROM entries WHERE key = ?", (key,)).fetchone()
                if (row and row[0]) != value:
                    return None
            checksum = self._checksum
            with database:
                for key, value in changes.items():
                    old = database.execute("SELECT key, value FROM entries WHERE key = ?", (key,))
                    checksum ^= _checksum_of([*old, *([] if value is None else [(key, value)])])
                    if value is None:
                        database.execute("DELETE FROM entries WHERE key = ?", (key,))
                    else:
                        database.execute("REPLACE INTO entries VALUES (?, ?)", (key, value))
                database.execute(f"PRAGMA user_version = {checksum}")
            self._checksum = checksum
            self._needs_vacuum |= any(key.startswith(_SECRET_ROWS) for key in changes)
            self._wipe_old_rows(database)
            self._revision += 1
            loop.call_soon_threadsafe(self._updates.put_nowait, Update(self._revision, changes))
            return self._revision

        return await self._run(transact)

    async def watch(self, after: int) -> AsyncIterator[Update]:
        while True:
            update = await self._updates.get()
            if update.revision > after:
                yield update

    async def close(self) -> None:
        if self._connection is not None:
            await self._run(sqlite3.Connection.close)
        self._thread.shutdown()

    async def _run(self, work: Callable[[sqlite3.Connection], T]) -> T:
        def connected_work() -> T:
            try:
                if self._connection is None:
                    self._connection = self._connect()
                try:
                    return work(self._connection)
                except sqlite3.OperationalError as error:
                    if error.sqlite_errorcode != sqlite3.SQLITE_FULL:
                        raise
                Reserve(str(self._path.parent), self._files).release()
                return work(self._connection)
            except (sqlite3.Error, OSError) as error:
                raise StoreUnavailable(f"{self._path}: {error}") from error

        return await asyncio.get_running_loop().run_in_executor(self._thread, connected_work)

    def _connect(self) -> sqlite3.Connection:
        with suppress(FileNotFoundError):  # the journal is wiped last, so it shows what was left
            self._needs_vacuum = any(self._journal.read_bytes())
        database = self._files.open_database(str(self._path))
        database.executescript(_SETUP)
        self._checksum = _checksum_of(database.execute("SELECT key, value FROM entries"))
        if database.execute("PRAGMA user_version").fetchone()[0] not in (0, self._checksum):
            database.close()
            raise sqlite3.DatabaseError("it is damaged: its rows do not match their checksum")
        self._wipe_old_rows(database)
        return database

    def _wipe_old_rows(self, database: sqlite3.Connection) -> None:
        """Leaves no removed user's verifier in either file. The next write makes up for a failure.

        `secure_delete` misses the journal, and the copy that stays where a row once stood before it
        was moved to another page.
        """
        try:
            if self._needs_vacuum:
                database.execute("VACUUM")
                self._needs_vacuum = False
            with suppress(FileNotFoundError):
                journal = self._files.open(str(self._journal))
                if (old := journal.read(0, journal.size())) != (zeros := bytes(len(old))):
                    self._files.write(journal, zeros, 0)
                    # On macOS this also ends the commit: Apple's SQLite only orders its writes.
                    self._files.sync(journal)
        except (sqlite3.OperationalError, OSError) as error:
            log.warning("old metadata not wiped", file=str(self._path), cause=str(error))
