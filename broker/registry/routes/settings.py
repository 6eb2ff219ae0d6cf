"""`/config` and `/mode`, of a subject or of the whole registry."""

from typing import Any

from aiohttp import web
from msgspec.structs import replace

from broker.config.areas.registry import LEVELS
from broker.registry.errors import Code, RegistryError
from broker.registry.records import MODES, Changes, Config, Key, Mode
from broker.registry.registering import check_subject
from broker.registry.routes.exchange import STORE, body_of, caller_of, flag, reply
from broker.registry.state import State
from broker.security.access import Operation

routes = web.RouteTableDef()


def _scope(request: web.Request) -> str | None:
    """The subject in the path, if there is one, once the caller is known to have the right."""
    subject = request.match_info.get("subject")
    if request.method != "GET":
        caller_of(request).require(Operation.ALTER_CONFIGS, subject)
        check_subject(subject or "")
    elif subject is not None:
        caller_of(request).require(Operation.DESCRIBE, subject)
    return subject


@routes.get("/config")
@routes.get("/config/{subject}")
async def config(request: web.Request) -> web.Response:
    store, subject = request.app[STORE], _scope(request)
    state = await store.current()
    if (
        subject is not None
        and subject not in state.configs
        and not flag(request, "defaultToGlobal")
    ):
        message = f"Subject '{subject}' does not have subject-level compatibility configured"
        raise RegistryError(Code.NO_SUBJECT_CONFIG, message)
    return reply(state.config(subject, store.default_level))


@routes.put("/config")
@routes.put("/config/{subject}")
async def set_config(request: web.Request) -> web.Response:
    store, subject = request.app[STORE], _scope(request)
    body = await body_of(request, dict[str, Any], Code.INVALID_CONFIG)
    given = {name: value for name, value in body.items() if value is not None}
    if unknown := given.keys() - {"compatibility", "compatibilityLevel", "normalize"}:
        raise RegistryError(
            Code.INVALID_CONFIG, f"The setting '{min(unknown)[:40]}' is not supported."
        )
    edits: dict[str, Any] = {}
    if "normalize" in given:
        if not isinstance(given["normalize"], bool):
            raise RegistryError(Code.INVALID_CONFIG, "normalize must be true or false.")
        edits["normalize"] = given["normalize"]
    if given.keys() != {"normalize"}:
        level = given.get("compatibility", given.get("compatibilityLevel"))
        level = _one_of(LEVELS, level, Code.INVALID_CONFIG, "compatibility level")
        edits["compatibility_level"] = given["compatibility"] = level

    async def decide(state: State) -> tuple[Changes, object]:
        state.require_writable(subject)
        return [
            (Key("CONFIG", subject), replace(state.configs.get(subject, Config()), **edits))
        ], given

    return reply(await store.change(decide))


@routes.delete("/config")
@routes.delete("/config/{subject}")
async def delete_config(request: web.Request) -> web.Response:
    store, subject = request.app[STORE], _scope(request)

    async def decide(state: State) -> tuple[Changes, object]:
        if subject is not None and subject not in state.configs:
            raise RegistryError(Code.NO_SUBJECT, f"Subject '{subject}' has no config.")
        state.require_writable(subject)
        return [(Key("CONFIG", subject), None)], state.config(subject, store.default_level)

    return reply(await store.change(decide))


@routes.get("/mode")
@routes.get("/mode/{subject}")
async def mode(request: web.Request) -> web.Response:
    subject, state = _scope(request), await request.app[STORE].current()
    if subject is not None and subject not in state.modes and not flag(request, "defaultToGlobal"):
        message = f"Subject '{subject}' does not have subject-level mode configured"
        raise RegistryError(Code.NO_SUBJECT_MODE, message)
    return reply(Mode(state.mode(subject)))


@routes.put("/mode")
@routes.put("/mode/{subject}")
async def set_mode(request: web.Request) -> web.Response:
    subject = _scope(request)
    given = (await body_of(request, Mode, Code.INVALID_MODE)).mode
    wanted = Mode(_one_of(MODES, given, Code.INVALID_MODE, "mode"))
    if wanted.mode == "IMPORT":  # whoever picks ids can use them all up
        caller_of(request).require(Operation.ALTER_CONFIGS, None)

    async def decide(state: State) -> tuple[Changes, object]:
        begins_import = wanted.mode == "IMPORT" != state.mode(subject)
        held = state.all_versions() if subject is None else state.versions(subject)
        if begins_import and any(held) and not flag(request, "force"):
            message = "Cannot import where there are schemas already, unless force=true."
            raise RegistryError(Code.NOT_PERMITTED, message)
        return [(Key("MODE", subject), wanted)], wanted

    return reply(await request.app[STORE].change(decide))


@routes.delete("/mode")
@routes.delete("/mode/{subject}")
async def delete_mode(request: web.Request) -> web.Response:
    subject = _scope(request)

    async def decide(state: State) -> tuple[Changes, object]:
        if subject is not None and subject not in state.modes:
            raise RegistryError(Code.NO_SUBJECT, f"Subject '{subject}' has no mode.")
        return [(Key("MODE", subject), None)], Mode(state.mode(subject))

    return reply(await request.app[STORE].change(decide))


def _one_of(choices: tuple[str, ...], given: object, code: Code, what: str) -> str:
    if (choice := str(given).upper()) not in choices or not isinstance(given, str):
        raise RegistryError(code, f"Invalid {what}. Valid values are {', '.join(choices)}.")
    return choice
