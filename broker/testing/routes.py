"""The clock, faults, leaders and reset, over HTTP."""

import difflib
from collections.abc import Mapping
from typing import Annotated, TypeVar

import structlog
from aiohttp import web
from msgspec import Meta, Struct
from msgspec.structs import asdict

from broker.admin.exchange import API, Refusal, arguments, check_partition, part, reply, topic_of
from broker.cleanup.cleanup import Cleanup
from broker.coordinators.groups.coordinator import GroupCoordinator
from broker.coordinators.transactions.coordinator import TransactionCoordinator
from broker.metadata.controller import Controller
from broker.metadata.leadership import Conditions, hand_over
from broker.metadata.partition_updates import update_partitions
from broker.metadata.service import Metadata
from broker.metadata.topics import PartitionState, Topic, check_name
from broker.replicas.fetch_sessions import FetchSessions
from broker.replicas.manager import Partitions
from broker.requests.interception import Interception
from broker.requests.registry import SERVED
from broker.testing.faults import Fault, Faults, Rule
from broker.testing.reset import reset
from broker.testing.shapes import names_topics
from protocol.api_keys import ApiKey
from protocol.errors import ErrorCode
from storage.clock import Clock

log = structlog.get_logger()
routes = web.RouteTableDef()

T = TypeVar("T")

FAULTS = web.AppKey("faults", Faults)
MAX_FAULTS = 10_000

_APIS = {api.kafka_name: api for api in SERVED}
_ERRORS = {code.name: code for code in ErrorCode if code}


class Move(Struct, forbid_unknown_fields=True):
    advance_ms: Annotated[int, Meta(ge=0)]


class Leader(Struct, forbid_unknown_fields=True):
    broker: int


def attach(app: web.Application) -> None:
    app[FAULTS] = Faults(part(app, Interception), part(app, FetchSessions))


@routes.get(f"{API}/clock")
async def tell_time(request: web.Request) -> web.Response:
    return _time(part(request, Clock))


@routes.post(f"{API}/clock")
async def advance_time(request: web.Request) -> web.Response:
    move = await arguments(request, Move)
    await part(request, Cleanup).advance_time(move.advance_ms)
    await part(request, GroupCoordinator).sweep()
    await part(request, TransactionCoordinator).sweep()
    part(request, Partitions).expire_producers()
    log.info("clock moved", by_ms=move.advance_ms)
    return _time(part(request, Clock))


@routes.post(f"{API}/faults")
async def inject(request: web.Request) -> web.Response:
    faults, fault = request.app[FAULTS], _fault_for(await arguments(request, Rule))
    if len(faults.by_id) >= MAX_FAULTS:
        raise Refusal(f"There are {MAX_FAULTS} faults already; remove some, or reset.")
    faults.add(fault)
    return reply(_view(fault), 201)


@routes.get(f"{API}/faults")
async def list_faults(request: web.Request) -> web.Response:
    return reply({"faults": [_view(fault) for fault in request.app[FAULTS].by_id.values()]})


@routes.get(f"{API}/faults/{{id}}")
async def describe_fault(request: web.Request) -> web.Response:
    return reply(_view(_fault_of(request)))


@routes.delete(f"{API}/faults/{{id}}")
async def remove_fault(request: web.Request) -> web.Response:
    request.app[FAULTS].remove(fault := _fault_of(request))
    return reply(_view(fault))


@routes.post(f"{API}/topics/{{topic}}/partitions/{{partition:[0-9]{{1,10}}}}/leader")
async def move_leader(request: web.Request) -> web.Response:
    topic, asked = topic_of(request), await arguments(request, Leader)
    check_partition(topic, wanted := int(request.match_info["partition"]))

    def decide(current: Topic, index: int, conditions: Conditions) -> PartitionState:
        state = current.partitions[index]
        return hand_over(state, asked.broker, conditions) if index == wanted else state

    await update_partitions(part(request, Metadata), [topic.name], decide)
    return reply({"leader": asked.broker})


@routes.post(f"{API}/reset")
async def reset_broker(request: web.Request) -> web.Response:
    metadata = part(request, Metadata)
    if metadata.image.clustered:
        raise Refusal("Only a broker without cordwood.etcd.endpoints can be reset.")
    request.app[FAULTS].clear()
    await reset(metadata, part(request, Controller), part(request, FetchSessions))
    log.info("reset")
    return reply({})


def _time(clock: Clock) -> web.Response:
    return reply({"now_ms": clock.now_ms(), "moved_ms": clock.moved_ms})


def _fault_for(rule: Rule) -> Fault:
    api = _named("API", rule.api, _APIS)
    error = None if rule.error is None else _named("error", rule.error, _ERRORS)
    if api in (ApiKey.SASL_HANDSHAKE, ApiKey.SASL_AUTHENTICATE):
        raise Refusal("The SASL login cannot be struck; use a wrong password.")
    if rule.error is None and rule.drop is None and rule.delay_ms is None:
        raise Refusal("A fault needs an error, a drop or a delay.")
    if error and rule.drop:
        raise Refusal("A fault can have an error or a drop, not both.")
    if rule.topic is not None:
        check_name(rule.topic)
        if not names_topics(api):
            raise Refusal(f"{rule.api} cannot be narrowed by topic; narrow it by client id.")
    return Fault(rule, api, error)


def _named(what: str, name: str, known: Mapping[str, T]) -> T:
    """Case and underscores do not matter."""
    titles = {_plain(title): title for title in known}
    if title := titles.get(_plain(name)):
        return known[title]
    (nearest,) = difflib.get_close_matches(_plain(name[:100]), titles, 1, 0)
    raise Refusal(f"The broker has no {what} {name[:100]!r}. The nearest is {titles[nearest]}.")


def _plain(name: str) -> str:
    return name.replace("_", "").lower()


def _fault_of(request: web.Request) -> Fault:
    if fault := request.app[FAULTS].by_id.get(request.match_info["id"]):
        return fault
    raise Refusal("There is no such fault.", 404, "NOT_FOUND")


def _view(fault: Fault) -> dict[str, object]:
    return {"id": fault.id, **asdict(fault.rule), "fired": fault.fired}
