"""A cluster's metadata store: the keys under one prefix in etcd."""

import asyncio
from base64 import b64decode
from collections.abc import AsyncIterator, Sequence

from broker.cluster.etcd import Etcd, EtcdUnavailable, Json
from broker.metadata.brokers import CONTROLLER, REGISTRATIONS
from broker.metadata.store import Changes, Update
from broker.runtime.rate_limited_log import RateLimitedLog

PAGE_KEYS = 200
RETRY_SECONDS = 0.2
_LEASED = (REGISTRATIONS.key(""), CONTROLLER.key(""))


class EtcdStore:
    """A `Store`. Bytes go out as msgspec encodes them, in base64, which is what etcd wants."""

    def __init__(self, etcd: Etcd, prefix: str) -> None:
        self.lease_id = 0  # which registrations and the controller's key are tied to
        self._etcd = etcd
        self._prefix = (prefix.rstrip("/") + "/").encode()
        self._known: dict[str, bytes | None] = {}  # to tell what changed while a watch was broken
        self._log = RateLimitedLog()

    async def list(self, prefix: str) -> Update:
        query = self._range(prefix) | {"limit": PAGE_KEYS}
        entries: dict[str, bytes | None] = {}
        while True:
            page = await self._etcd.call("kv/range", query)
            query.setdefault("revision", int(page["header"]["revision"]))
            entries |= {self._name(each): b64decode(each["value"]) for each in page.get("kvs", ())}
            if not page.get("more"):
                self._known = dict(entries)
                return Update(query["revision"], entries)
            query["key"] = b64decode(page["kvs"][-1]["key"]) + b"\0"

    async def write(self, changes: Changes, expected: Changes) -> int | None:
        transaction = {
            "compare": [self._comparison(key, value) for key, value in expected.items()],
            "success": [self._operation(key, value) for key, value in changes.items()],
        }
        reply = await self._etcd.call("kv/txn", transaction)
        return int(reply["header"]["revision"]) if reply.get("succeeded") else None

    async def watch(self, after: int) -> AsyncIterator[Update]:
        while True:
            try:
                async for update in self._watch_once(after):
                    after = update.revision
                    yield update
            except EtcdUnavailable as error:
                self._log.warning("metadata not followed", cause=str(error))
                await asyncio.sleep(RETRY_SECONDS)

    async def close(self) -> None:
        await self._etcd.close()

    async def _watch_once(self, after: int) -> AsyncIterator[Update]:
        request = {"create_request": self._range("") | {"start_revision": after + 1}}
        async for message in self._etcd.stream("watch", request):
            if message.get("compact_revision"):  # the history that we need is gone
                before = self._known
                revision, now = await self.list("")
                keys = before.keys() | now.keys()
                yield Update(revision, {k: now.get(k) for k in keys if now.get(k) != before.get(k)})
                return
            if message.get("canceled"):
                raise EtcdUnavailable(f"etcd ended the watch: {message.get('cancel_reason')}")
            if events := message.get("events"):
                yield self._update(events)
        raise EtcdUnavailable("etcd closed the watch")

    def _update(self, events: Sequence[Json]) -> Update:
        """etcd never splits one revision's events between messages."""
        changes: dict[str, bytes | None] = {}
        for event in events:
            name = self._name(event["kv"])
            if event.get("type") == "DELETE":
                changes[name] = None
                self._known.pop(name, None)
            else:
                changes[name] = self._known[name] = b64decode(event["kv"]["value"])
        return Update(int(events[-1]["kv"]["mod_revision"]), changes)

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
