"""Where metadata is kept: a small, ordered key-value store with revisions."""

from collections.abc import AsyncIterator, Mapping
from typing import NamedTuple, Protocol

from protocol.errors import ErrorCode

# What one write should keep within. etcd takes 128 comparisons and 1.5 MiB, and a write carries
# each value twice, the old and the new.
MAX_KEYS_PER_WRITE = 48
MAX_BYTES_PER_WRITE = 256 << 10

# A value of None deletes its key.
Changes = Mapping[str, bytes | None]


class Update(NamedTuple):
    revision: int
    changes: Changes


class StoreUnavailable(Exception):
    """The store could not be read or written. `code` and `reason` are what a client is told."""

    def __init__(
        self,
        message: str,
        code: ErrorCode = ErrorCode.KAFKA_STORAGE_ERROR,
        reason: str | None = None,
    ) -> None:
        super().__init__(message)
        self.code, self.reason = code, reason


class Store(Protocol):
    async def list(self, prefix: str) -> Update:
        """Every key with the prefix, as of one revision."""

    async def write(self, changes: Changes, expected: Changes) -> int | None:
        """Write all or nothing, durably, and return the new revision.

        Returns None, and writes nothing, unless the `expected` keys hold exactly those values.
        """

    def watch(self, after: int) -> AsyncIterator[Update]:
        """Every write after that revision, in order."""

    async def close(self) -> None: ...
