"""A cluster's metadata store: the keys under one prefix in etcd.

It notices when etcd has been emptied or restored to an older snapshot. It then passes on no
change and makes none, so the broker serves on as if etcd were down.
"""

import asyncio
from base64 import b64decode
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing, suppress
from typing import NamedTuple

from broker.cluster.etcd import CALL_SECONDS, Etcd, Json
from broker.cluster.etcd_errors import COMPACTED, EtcdRefused, EtcdUnavailable
from broker.metadata.brokers import CONTROLLER, REGISTRATIONS
from broker.metadata.copies import RECOVERY_ADVICE
from broker.metadata.store import Changes, Update
from broker.runtime.rate_limited_log import RateLimitedLog

PAGE_KEYS = 200
RETRY_SECONDS = 0.2
SILENCE_SECONDS = 1.0  # after which a watch is checked
_LEASED = (REGISTRATIONS.key(""), CONTROLLER.key(""))


class MetadataLost(EtcdRefused):
    def __init__(self) -> None:
        reason = "etcd has lost metadata that this broker has seen"
        super().__init__(f"{reason}. {RECOVERY_ADVICE}", reason)


class _Entry(NamedTuple):
    value: bytes
    created: int  # both are revisions
    modified: int


class EtcdStore:
    """A `Store`. Bytes go out as msgspec encodes them, in base64, which is what etcd wants."""

    def __init__(self, etcd: Etcd, prefix: str, lasting_keys: Sequence[str] = ()) -> None:
        """`lasting_keys` are never deleted. The first that exists tells etcd's history apart."""
        self.lease_id = 0  # which registrations and the controller's key are tied to
        self._etcd = etcd
        self._prefix = (prefix.rstrip("/") + "/").encode()
        self._lasting_keys = lasting_keys
        self._known: dict[str, _Entry] = {}  # every key, as of `_revision`
        self._revision = 0
        self.lost = False
        self._silence_seconds = SILENCE_SECONDS
        self._log = RateLimitedLog()
        self._broken_watches = 0  # in a row
        self._watch_failure: EtcdUnavailable | None = None
        self._refusal: EtcdRefused | None = None  # of the last write

    @property
    def failure(self) -> EtcdUnavailable | None:
        """Why etcd cannot be used. One broken watch is no reason: another member may take over."""
        return self._watch_failure if self._broken_watches > 1 else self._refusal

    async def list(self, prefix: str) -> Update:
        self._revision, self._known = await self._read(prefix)
        return Update(self._revision, {name: each.value for name, each in self._known.items()})

    async def write(self, changes: Changes, expected: Changes) -> int | None:
        if self.lost:
            raise MetadataLost
        transaction: Json = {
            "compare": [self._comparison(key, value) for key, value in expected.items()],
            "success": [self._operation(key, value) for key, value in changes.items()],
        }
        if known := self._known.get(name := self._lasting_key()):  # the watch may not know yet
            older = {"key": self._key(name), "target": "MOD", "mod_revision": known.modified - 1}
            transaction["compare"].append(older | {"result": "GREATER"})
            transaction["failure"] = [{"request_range": {"key": self._key(name)}}]
        reply = await self._transact(transaction)
        if reply.get("succeeded"):
            return _revision_of(reply)
        if known and not _follows(_found(reply["responses"][0]["response_range"]), known):
            raise MetadataLost
        return None

    async def watch(self, after: int) -> AsyncIterator[Update]:
        """`after` is the revision that `list` gave."""
        self._revision = after
        while True:
            try:
                async for update in self._watch_once():
                    yield update
            except MetadataLost as error:
                self.lost = True
                self._log.error("etcd has lost metadata", cause=str(error))
                self._etcd.move_on()  # it may be one member that was started afresh
                await asyncio.sleep(SILENCE_SECONDS)
            except EtcdUnavailable as error:
                self._broken_watches, self._watch_failure = self._broken_watches + 1, error
                self._log.warning("metadata not followed", cause=str(error))
                await asyncio.sleep(RETRY_SECONDS)

    async def close(self) -> None:
        await self._etcd.close()

    async def _transact(self, transaction: Json) -> Json:
        try:
            reply = await self._etcd.call("kv/txn", transaction, repeatable=False)
        except EtcdRefused as error:
            self._refusal = error
            raise
        self._refusal = None
        return reply

    async def _check_refusal(self) -> None:
        """Finds out whether etcd takes writes again, with one whose condition never holds."""
        name = CONTROLLER.key("")
        never = {"key": self._key(name), "target": "VERSION", "result": "LESS", "version": 0}
        with suppress(EtcdUnavailable):
            await self._transact({"compare": [never], "success": [self._operation(name, b"")]})

    async def _watch_once(self) -> AsyncIterator[Update]:
        await self._check_history(CALL_SECONDS)
        await self._check_last_write()
        self.lost = False
        request = {"create_request": self._range("") | {"start_revision": self._revision + 1}}
        async with aclosing(self._etcd.stream("watch", request, self._silence_seconds)) as messages:
            async for message in messages:
                if message is None:
                    if not await self._is_current():
                        self._silence_seconds *= 2  # in case etcd is only slow to catch up
                        raise EtcdUnavailable("the watch has gone silent")
                    self._broken_watches = 0
                    if self._refusal:
                        await self._check_refusal()
                elif message.get("compact_revision"):  # the history that we need is gone
                    yield await self._read_afresh()
                    return
                elif message.get("canceled"):
                    raise EtcdUnavailable("etcd ended the watch")
                elif events := message.get("events"):
                    self._broken_watches = 0
                    yield self._apply(events)

    async def _check_history(self, seconds: float) -> int:
        """Raises unless etcd still holds what we have seen. Returns its revision."""
        name = self._lasting_key()
        query = {"key": self._key(name), "keys_only": True}
        reply = await self._etcd.call("kv/range", query, seconds)
        if _revision_of(reply) < self._revision:
            raise MetadataLost
        # The revision alone proves little: a restore can raise it, and so can etcd's other users.
        if name and not _follows(_found(reply), self._known[name]):
            raise MetadataLost
        return _revision_of(reply)

    async def _check_last_write(self) -> None:
        """A lasting key is written only now and then, and etcd may have lost what came after."""
        if not self._known:
            return
        name = max(self._known, key=lambda each: self._known[each].modified)
        query = {"key": self._key(name), "revision": self._revision}
        try:
            if _found(await self._etcd.call("kv/range", query)) != self._known[name]:
                raise MetadataLost
        except EtcdUnavailable as error:
            if not str(error).endswith(COMPACTED):  # then the watch compares every key
                raise

    async def _is_current(self) -> bool:
        """Whether nothing under the prefix has changed since the watch last spoke."""
        if await self._check_history(self._silence_seconds) == self._revision:
            return True
        keys = self._range("")
        unchanged = keys | {"target": "MOD", "result": "LESS", "mod_revision": self._revision + 1}
        count = {"request_range": keys | {"count_only": True}}
        reply = await self._etcd.call("kv/txn", {"compare": [unchanged], "success": [count]})
        if not reply.get("succeeded"):
            return False
        if int(reply["responses"][0]["response_range"].get("count", 0)) != len(self._known):
            return False
        self._revision = _revision_of(reply)
        return True

    async def _read(self, prefix: str) -> tuple[int, dict[str, _Entry]]:
        query = self._range(prefix) | {"limit": PAGE_KEYS}
        entries: dict[str, _Entry] = {}
        while True:
            page = await self._etcd.call("kv/range", query)
            query.setdefault("revision", _revision_of(page))
            entries |= {self._name(each): _entry(each) for each in page.get("kvs", ())}
            if not page.get("more"):
                return query["revision"], entries
            query["key"] = b64decode(page["kvs"][-1]["key"]) + b"\0"

    async def _read_afresh(self) -> Update:
        before, (revision, now) = self._known, await self._read("")
        if any(now[name].modified < before[name].modified for name in now.keys() & before):
            raise MetadataLost
        changed = {name: each for name, each in now.items() if each != before.get(name)}
        return self._advance(revision, dict.fromkeys(before.keys() - now) | changed)

    def _apply(self, events: Sequence[Json]) -> Update:
        """etcd never splits one revision's events between messages."""
        changed = {
            self._name(event["kv"]): None if event.get("type") == "DELETE" else _entry(event["kv"])
            for event in events
        }
        return self._advance(int(events[-1]["kv"]["mod_revision"]), changed)

    def _advance(self, revision: int, changed: dict[str, _Entry | None]) -> Update:
        if (key := self._lasting_key()) in changed and not _follows(changed[key], self._known[key]):
            raise MetadataLost
        self._revision, self._silence_seconds = max(self._revision, revision), SILENCE_SECONDS
        for name, entry in changed.items():
            if entry:
                self._known[name] = entry
            else:
                self._known.pop(name, None)
        return Update(revision, {name: entry and entry.value for name, entry in changed.items()})

    def _lasting_key(self) -> str:
        return next((name for name in self._lasting_keys if name in self._known), "")

    def _comparison(self, name: str, value: bytes | None) -> Json:
        if value is None:
            return {"key": self._key(name), "target": "CREATE", "create_revision": 0}
        return {"key": self._key(name), "target": "VALUE", "value": value}

    def _operation(self, name: str, value: bytes | None) -> Json:
        if value is None:
            return {"request_delete_range": {"key": self._key(name)}}
        lease = self.lease_id if name.startswith(_LEASED) else 0
        return {"request_put": {"key": self._key(name), "value": value, "lease": str(lease)}}

    def _range(self, prefix: str) -> Json:
        start = self._key(prefix)
        return {"key": start, "range_end": start[:-1] + bytes([start[-1] + 1])}

    def _key(self, name: str) -> bytes:
        return self._prefix + name.encode()

    def _name(self, entry: Json) -> str:
        return b64decode(entry["key"]).removeprefix(self._prefix).decode()


def _entry(stored: Json) -> _Entry:
    value = b64decode(stored.get("value", ""))
    return _Entry(value, int(stored["create_revision"]), int(stored["mod_revision"]))


def _found(reply: Json) -> _Entry | None:
    return next(map(_entry, reply.get("kvs", ())), None)


def _follows(entry: _Entry | None, earlier: _Entry) -> bool:
    """Whether it is the same key, as it was or after further writes."""
    if entry is None:
        return False
    return entry.created == earlier.created and entry.modified >= earlier.modified


def _revision_of(reply: Json) -> int:
    return int(reply["header"]["revision"])
