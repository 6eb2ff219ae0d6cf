"""The schema registry's subjects and versions, for reading."""

from typing import TYPE_CHECKING

from aiohttp import web
from msgspec import Struct

from broker.admin import views
from broker.admin.exchange import API, Nothing, Refusal, arguments, config_of, part, reply
from broker.registry.errors import RegistryError
from broker.registry.switch import Schemas
from broker.runtime.workers import Workers

if TYPE_CHECKING:
    from broker.registry.records import Version
    from broker.registry.state import State

routes = web.RouteTableDef()


class Named(Struct, forbid_unknown_fields=True):
    name: str


@routes.get(f"{API}/subjects")
async def subjects(request: web.Request) -> web.Response:
    await arguments(request, Nothing)
    state = await _state(request)
    listed = [_summary(request, state, name) for name in sorted(state.subjects)]
    enabled = bool(config_of(request).settings.cordwood_registry_listener)
    return reply({"enabled": enabled, "subjects": listed})


@routes.get(f"{API}/subjects/{{subject:[^/]+}}")
async def subject_in_path(request: web.Request) -> web.Response:
    await arguments(request, Nothing)
    return await _subject(request, request.match_info["subject"])


@routes.get(f"{API}/subject")
async def subject_in_query(request: web.Request) -> web.Response:
    return await _subject(request, (await arguments(request, Named)).name)


async def _subject(request: web.Request, name: str) -> web.Response:
    state = await _state(request)
    if not (versions := state.versions(name, deleted=True)):
        raise Refusal(f"There is no subject {name[:249]!r}.", 404, "NOT_FOUND")
    summary = _summary(request, state, name)
    listed = await part(request, Workers).run(lambda: list(map(_version, versions)))
    return reply(summary | {"versions": listed})


async def _state(request: web.Request) -> "State":
    try:
        return await part(request, Schemas).store.current()
    except RegistryError as error:
        raise Refusal(str(error), 503, "REQUEST_TIMED_OUT") from error


def _summary(request: web.Request, state: "State", name: str) -> views.View:
    latest = (state.versions(name) or state.versions(name, deleted=True))[-1]
    default_level = config_of(request).settings.cordwood_registry_compatibility
    return {
        "name": name,
        "format": latest.format,
        "latest_version": latest.version,
        "latest_id": latest.id,
        "deleted": latest.deleted,
        "compatibility": state.config(name, default_level).compatibility_level,
        "mode": state.mode(name),
    }


def _version(version: "Version") -> views.View:
    return {
        "version": version.version,
        "id": version.id,
        "format": version.format,
        "deleted": version.deleted,
        "references": version.references or (),
        "text": version.readable(),
    }
