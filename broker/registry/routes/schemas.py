"""`/schemas`: by id, and across subjects."""

from contextlib import suppress

from aiohttp import web

from broker.registry.errors import Code, RegistryError
from broker.registry.formats.schema import FORMATS
from broker.registry.records import Version
from broker.registry.routes.exchange import (
    STORE,
    caller_of,
    flag,
    page,
    reply,
    text_of,
    text_reply,
    view,
)
from broker.registry.state import State
from broker.runtime.turns import in_turns

routes = web.RouteTableDef()


_BY_ID = "/schemas/ids/{id:-?[0-9]{1,10}}"


@routes.get("/")
async def root(_request: web.Request) -> web.Response:
    return reply({})


@routes.get("/contexts")
async def contexts(_request: web.Request) -> web.Response:
    return reply(["."])


@routes.get("/schemas/types")
async def types(_request: web.Request) -> web.Response:
    return reply(FORMATS)


@routes.get("/schemas")
async def schemas(request: web.Request) -> web.Response:
    state, prefix = await request.app[STORE].current(), request.query.get("subjectPrefix", "")
    found = [
        each
        for subject in sorted(state.subjects)
        if subject.startswith(prefix) and caller_of(request).sees(subject)
        for each in state.versions(subject, flag(request, "deleted"))[
            -1 if flag(request, "latestOnly") else 0 :
        ]
    ]
    return reply(
        [await view(request, each, state) async for each in in_turns(page(request, found))]
    )


@routes.get(_BY_ID)
@routes.get("/schemas/guids/{guid}")
async def schema(request: web.Request) -> web.Response:
    state, versions = await _holders(request)
    fields = await view(request, versions[0], state)
    for name in ("subject", "version", "id", "deleted"):
        fields.pop(name, None)
    return reply(fields | ({"maxId": state.last_id} if flag(request, "fetchMaxId") else {}))


@routes.get(f"{_BY_ID}/schema")
async def bare_schema(request: web.Request) -> web.Response:
    state, versions = await _holders(request)
    return text_reply((await text_of(request, versions[0], state)).encode())


@routes.get(f"{_BY_ID}/subjects")
async def subjects(request: web.Request) -> web.Response:
    return reply(page(request, sorted({each.subject for each in await _listed(request)})))


@routes.get(f"{_BY_ID}/versions")
async def versions(request: web.Request) -> web.Response:
    places = sorted((each.subject, each.version) for each in await _listed(request))
    return reply([{"subject": name, "version": number} for name, number in page(request, places)])


async def _listed(request: web.Request) -> list[Version]:
    _, versions = await _holders(request)
    return [each for each in versions if flag(request, "deleted") or not each.deleted]


async def _holders(request: web.Request) -> tuple[State, list[Version]]:
    """The versions that have the id in the path, and that the caller may see."""
    store, caller, path = request.app[STORE], caller_of(request), request.match_info

    def find(state: State) -> list[Version]:
        return state.with_id(int(path["id"])) if "id" in path else state.with_guid(path["guid"])

    if find(store.state):
        with suppress(RegistryError):  # an id keeps its meaning, so consumers need no leader
            await store.current(patience=0)
    else:
        await store.current()
    if not (versions := find(store.state)):
        raise RegistryError(Code.NO_SCHEMA, f"Schema {path.get('id', 'with that guid')} not found")
    if not (visible := [each for each in versions if caller.sees(each.subject)]):
        raise RegistryError(Code.FORBIDDEN, "The schema is only in subjects that you may not see.")
    return store.state, visible
