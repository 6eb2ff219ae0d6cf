"""A single node's metadata store: one SQLite file in the data directory."""

import asyncio
import sqlite3
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from broker.metadata.store import Changes, StoreUnavailable, Update
from storage.directory.reserve import Reserve
from storage.fs.files import Files

FILE_NAME = "metadata.sqlite3"

T = TypeVar("T")

# A journal that persists keeps its disk space, so small writes still succeed on a full disk.
_SETUP = """
PRAGMA journal_mode = PERSIST;
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID;
"""


class SqliteStore:
    """The directory's lock makes this process the only writer, so revisions need not be stored."""

    def __init__(self, path: Path, files: Files | None = None) -> None:
        self._files = files or Files()
        self._path = path
        self._thread = ThreadPoolExecutor(1, "metadata")
        self._connection: sqlite3.Connection | None = None
        self._revision = 0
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
            with database:
                for key, value in changes.items():
                    if value is None:
                        database.execute("DELETE FROM entries WHERE key = ?", (key,))
                    else:
                        database.execute("REPLACE INTO entries VALUES (?, ?)", (key, value))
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
                    self._connection = self._files.open_database(str(self._path))
                    self._connection.executescript(_SETUP)
                try:
                    return work(self._connection)
                except sqlite3.OperationalError as error:
                    if error.sqlite_errorcode != sqlite3.SQLITE_FULL:
                        raise
                Reserve(str(self._path.parent), self._files).release()
                return work(self._connection)
            except sqlite3.Error as error:
                raise StoreUnavailable(f"{self._path}: {error}") from error

        return await asyncio.get_running_loop().run_in_executor(self._thread, connected_work)
