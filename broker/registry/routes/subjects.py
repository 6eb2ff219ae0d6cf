"""`/subjects` and `/compatibility`: reading, adding, checking and deleting versions."""

from collections.abc import Callable

from aiohttp import web

from broker.registry import deleting
from broker.registry.errors import Code, RegistryError
from broker.registry.records import Changes, Version
from broker.registry.registering import Candidate, Proposal, check_subject
from broker.registry.routes.exchange import (
    STORE,
    body_of,
    caller_of,
    flag,
    number_of,
    page,
    reply,
    subject_of,
    text_of,
    text_reply,
    view,
)
from broker.registry.state import LATEST, State
from broker.security.access import Operation

routes = web.RouteTableDef()

_VERSIONS = "/subjects/{subject}/versions"
_VERSION = f"{_VERSIONS}/{{version}}"


@routes.get("/subjects")
async def subjects(request: web.Request) -> web.Response:
    state, prefix = await request.app[STORE].current(), request.query.get("subjectPrefix", "")
    prefix = prefix.removeprefix(":*:")  # which asks for every context
    names = [
        name
        for name, versions in sorted(state.subjects.items())
        if name.startswith(prefix) and caller_of(request).sees(name)
        if _is_listed(request, all(each.deleted for each in versions.values()))
    ]
    return reply(page(request, names))


@routes.get(_VERSIONS)
async def versions(request: web.Request) -> web.Response:
    subject, state = subject_of(request), await request.app[STORE].current()
    found = state.existing(subject, _is_listed(request, deleted=True))
    return reply(page(request, (v.version for v in found if _is_listed(request, v.deleted))))


def _is_listed(request: web.Request, deleted: bool) -> bool:
    return deleted if flag(request, "deletedOnly") else flag(request, "deleted") or not deleted


@routes.get(_VERSION)
async def version(request: web.Request) -> web.Response:
    return reply(await view(request, *await _version(request)))


@routes.get(f"{_VERSION}/schema")
async def bare_schema(request: web.Request) -> web.Response:
    return text_reply((await text_of(request, *await _version(request))).encode())


@routes.get(f"{_VERSION}/referencedby")
async def referenced_by(request: web.Request) -> web.Response:
    target, state = await _version(request)
    ids = {
        each.id for each in state.referring_to([target]) if caller_of(request).sees(each.subject)
    }
    return reply(page(request, sorted(ids)))


async def _version(request: web.Request) -> tuple[Version, State]:
    subject, number = subject_of(request), number_of(request)
    state = await request.app[STORE].current()
    return state.version(subject, number, flag(request, "deleted")), state


@routes.get("/subjects/{subject}/metadata")
async def latest_with_metadata(request: web.Request) -> web.Response:
    subject, state = subject_of(request), await request.app[STORE].current()
    wanted = list(zip(*(request.query.getall(name, []) for name in ("key", "value")), strict=False))
    for each in reversed(state.existing(subject, flag(request, "deleted"))):
        held = (each.metadata or {}).get("properties")
        if isinstance(held, dict) and all(held.get(key) == value for key, value in wanted):
            return reply(await view(request, each, state))
    raise RegistryError(Code.NO_SCHEMA, "Schema not found")


@routes.post(_VERSIONS)
async def register(request: web.Request) -> web.Response:
    store, subject = request.app[STORE], subject_of(request, Operation.WRITE)
    check_subject(subject)
    candidate_in = await _candidate(request, subject)
    # Most are there already, and need no turn among the writers.
    changes, version = await candidate_in(await store.current()).register()
    if changes:
        version = await store.change(lambda state: candidate_in(state).register())
    return reply(await view(request, version, store.state))


@routes.post("/subjects/{subject}")
async def look_up(request: web.Request) -> web.Response:
    subject, deleted = subject_of(request), flag(request, "deleted")
    candidate_in, state = await _candidate(request, subject), await request.app[STORE].current()
    state.existing(subject, deleted)
    candidate = candidate_in(state)
    if found := await candidate.find() or (deleted and await candidate.find(deleted=True)):
        return reply(await view(request, found, state))
    raise RegistryError(Code.NO_SCHEMA, "Schema not found")


@routes.post(f"/compatibility{_VERSIONS}")
@routes.post(f"/compatibility{_VERSION}")
async def check(request: web.Request) -> web.Response:
    subject, against = subject_of(request), None
    candidate_in, state = await _candidate(request, subject), await request.app[STORE].current()
    if "version" in request.match_info:
        number = number_of(request)
        is_first = number == LATEST and not state.versions(subject)
        against = [] if is_first else [state.version(subject, number)]
    problems = await candidate_in(state).problems(against)
    reasons = {"messages": problems} if flag(request, "verbose") else {}
    return reply({"is_compatible": not problems, **reasons})


async def _candidate(request: web.Request, subject: str) -> Callable[[State], Candidate]:
    store, normalize = request.app[STORE], flag(request, "normalize")
    proposal = await body_of(request, Proposal, Code.INVALID_SCHEMA)
    for each in proposal.references or ():
        caller_of(request).require(Operation.DESCRIBE, each.subject)
    return lambda state: Candidate(
        proposal, subject, normalize, state, store.parser, store.default_level
    )


@routes.delete("/subjects/{subject}")
@routes.delete(_VERSION)
async def delete(request: web.Request) -> web.Response:
    subject, permanent = subject_of(request, Operation.DELETE), flag(request, "permanent")

    async def decide(state: State) -> tuple[Changes, object]:
        if "version" in request.match_info:
            return deleting.delete_version(state, subject, number_of(request), permanent)
        return deleting.delete_subject(state, subject, permanent)

    return reply(await request.app[STORE].change(decide))
