"""Parses and compares schemas on a thread, within limits, and remembers those in recent use."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from broker.registry.errors import Code, RegistryError
from broker.registry.formats.schema import Invalid, Schema, parse
from broker.registry.records import Content
from broker.registry.state import State
from broker.runtime.workers import Workers

T = TypeVar("T")

MAX_SCHEMA_BYTES = 1 << 20
MAX_REFERENCES = 100  # direct and indirect
MAX_TOTAL_BYTES = 4 << 20  # of a schema and its references
CACHED_BYTES = 16 << 20  # of text
ENTRY_BYTES = 8 << 10  # the least that a cached schema counts for

_CacheKey = tuple[bytes, tuple[Schema, ...]]  # a subject's version can be deleted and used anew


class Parser:
    def __init__(self, workers: Workers) -> None:
        self._workers = workers
        self._threads = asyncio.Semaphore(2)  # the others are the broker's
        self._cache = OrderedDict[_CacheKey, tuple[Schema, int]]()
        self._cached_bytes = 0

    async def run(self, work: Callable[[], T]) -> T:
        async with self._threads:
            return await self._workers.run(work)

    async def parsed(self, content: Content, state: State) -> Schema:
        """Raises RegistryError."""
        try:
            return await self._with_references(content, state, {}, [0])
        except Invalid as error:
            message = f"Invalid schema ({content.format[:40]}): {error}"
            raise RegistryError(Code.INVALID_SCHEMA, message) from None

    async def _with_references(
        self,
        content: Content,
        state: State,
        visited: dict[tuple[str, int], Schema | None],
        sizes: list[int],
    ) -> Schema:
        sizes.append(len(content.schema.encode()))
        if sizes[-1] > MAX_SCHEMA_BYTES or sum(sizes) > MAX_TOTAL_BYTES:
            limits = f"{MAX_SCHEMA_BYTES} bytes, and {MAX_TOTAL_BYTES} with its references"
            raise RegistryError(Code.TOO_LARGE, f"A schema may have {limits}.")
        references: dict[str, Schema] = {}
        for each in content.references or ():
            place = each.subject, each.version
            if max(len(visited), len(references)) >= MAX_REFERENCES and place not in visited:
                raise Invalid(f"it has more than {MAX_REFERENCES} references")
            if place not in visited:
                if not (target := state.subjects.get(each.subject, {}).get(each.version)):
                    raise Invalid(
                        f"it refers to version {place[1]} of '{place[0]}', which is not there"
                    )
                visited[place] = None
                visited[place] = await self._with_references(target, state, visited, sizes)
            if (schema := visited[place]) is None:
                raise Invalid("its references form a loop")
            references[each.name] = schema
        key = content.digest(), tuple(references.values())
        if key not in self._cache:
            schema = await self.run(partial(parse, content.format, content.schema, references))
            self._remember(key, schema, max(len(content.schema), ENTRY_BYTES))
        self._cache.move_to_end(key)
        return self._cache[key][0]

    def _remember(self, key: _CacheKey, schema: Schema, size: int) -> None:
        if key not in self._cache:
            self._cache[key] = schema, size
            self._cached_bytes += size
        while self._cached_bytes > CACHED_BYTES:
            self._cached_bytes -= self._cache.popitem(last=False)[1][1]
