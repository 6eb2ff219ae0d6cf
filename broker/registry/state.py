"""What the records of `_schemas` add up to. It changes only by replaying them."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from broker.registry.errors import Code, RegistryError
from broker.registry.records import VALUES, Config, Content, Key, Version

LATEST = -1
CONTEXT_PREFIX = ":."  # of a subject in one of Confluent's contexts, each with ids of its own


class State:
    def __init__(self, last_id: int = 0) -> None:
        self.last_id = last_id
        self.subjects: dict[str, dict[int, Version]] = {}
        self.configs: dict[str | None, Config] = {}
        self.modes: dict[str | None, str] = {}
        # How other registries have spelt a key. Compaction takes each for a key of its own.
        self.spellings: dict[Key, set[bytes]] = {}
        self._by_id: dict[int, dict[Key, Version]] = {}
        self._ids: dict[bytes | str, int] = {}  # by digest and by guid; some may be gone

    def replay(self, raw_key: bytes, raw_value: bytes | None) -> None:
        """Raises ValueError for a record that makes no sense."""
        key = msgspec.json.decode(raw_key, type=Key)
        value: Any = None
        if raw_value and key.keytype in VALUES:  # Karapace deletes with an empty value
            value = msgspec.json.decode(raw_value, type=VALUES[key.keytype])
        if (key.subject or "").startswith(CONTEXT_PREFIX):
            self.last_id = max(self.last_id, getattr(value, "id", 0))
            raise ValueError("its subject is in a context")
        if raw_value is None:
            self.spellings.get(key, set()).discard(raw_key)
        elif raw_key != key.encode():
            self.spellings.setdefault(key, set()).add(raw_key)
        self._apply(key, value)

    def _apply(self, key: Key, value: Any) -> None:
        match key.keytype:
            case "SCHEMA":
                self._remove(value.key if value else key)
                if value:
                    self._add(value)
            case "CONFIG" if value:
                self.configs[key.subject] = value
            case "CONFIG":
                self.configs.pop(key.subject, None)
            case "MODE" if value:
                self.modes[key.subject] = value.mode
            case "MODE":
                self.modes.pop(key.subject, None)
            case "DELETE_SUBJECT" if value:
                for each in self.versions(value.subject):
                    if each.version <= value.version:
                        self._add(replace(each, deleted=True))
            case "CLEAR_SUBJECT":
                for each in list(self.all_versions(deleted=True)):
                    if each.deleted and key.subject in (None, each.subject):
                        self._remove(each.key)
            case "NOOP" if value:
                self.last_id = max(self.last_id, value.last_id)

    def _add(self, version: Version) -> None:
        self.subjects.setdefault(version.subject, {})[version.version] = version
        self._by_id.setdefault(version.id, {})[version.key] = version
        self._ids[version.digest()] = self._ids[version.global_id()] = version.id
        self.last_id = max(self.last_id, version.id)

    def _remove(self, key: Key) -> None:
        versions = self.subjects.get(key.subject or "", {})
        if gone := versions.pop(key.version or 0, None):
            del self._by_id[gone.id][key]
            if not versions:
                del self.subjects[gone.subject]

    def versions(self, subject: str, deleted: bool = False) -> list[Version]:
        """Oldest first. `deleted` includes those that are soft-deleted, here and below."""
        versions = sorted(self.subjects.get(subject, {}).items())
        return [each for _, each in versions if deleted or not each.deleted]

    def all_versions(self, deleted: bool = False) -> Iterator[Version]:
        for subject in sorted(self.subjects):
            yield from self.versions(subject, deleted)

    def existing(self, subject: str, deleted: bool = False) -> list[Version]:
        if versions := self.versions(subject, deleted):
            return versions
        raise RegistryError(Code.NO_SUBJECT, f"Subject '{subject}' not found.")

    def version(self, subject: str, number: int, deleted: bool = False) -> Version:
        versions = self.existing(subject, deleted)
        for each in reversed(versions):
            if number in (LATEST, each.version):
                return each
        raise RegistryError(Code.NO_VERSION, f"Version {number} not found.")

    def with_id(self, schema_id: int) -> list[Version]:
        """The soft-deleted too, since records still have their id."""
        return list(self._by_id.get(schema_id, {}).values())

    def with_guid(self, guid: str) -> list[Version]:
        return [each for each in self.with_id(self._ids.get(guid, -1)) if each.global_id() == guid]

    def id_of(self, content: Content) -> int | None:
        digest = content.digest()
        holders = self.with_id(self._ids.get(digest, -1))
        return holders[0].id if holders and holders[0].digest() == digest else None

    def referring_to(self, targets: Iterable[Version], deleted: bool = False) -> list[Version]:
        places = {(each.subject, each.version) for each in targets}
        return [
            each
            for versions in self.subjects.values()
            for each in versions.values()
            if each.references and (deleted or not each.deleted)
            if any((r.subject, r.version) in places for r in each.references)
        ]

    def config(self, subject: str | None, default_level: str) -> Config:
        """As it applies."""
        layers = [self.configs.get(each, Config()) for each in (subject, None)]
        level = next(filter(None, (each.compatibility_level for each in layers)), default_level)
        normalize = next((each.normalize for each in layers if each.normalize is not None), None)
        return Config(level, normalize)

    def mode(self, subject: str | None) -> str:
        """As it applies."""
        overall = self.modes.get(None, "READWRITE")
        return overall if overall == "READONLY_OVERRIDE" else self.modes.get(subject, overall)

    def require_writable(self, subject: str | None) -> None:
        if self.mode(subject).startswith("READONLY"):
            what = "The registry" if subject is None else f"Subject '{subject}'"
            raise RegistryError(Code.NOT_PERMITTED, f"{what} is in read-only mode.")
