"""The aiohttp application: the table of route modules, behind the guards."""

import importlib
import socket
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from functools import partial
from http import HTTPStatus

import structlog
from aiohttp import web
from aiohttp.typedefs import Handler

from broker.admin import guards
from broker.admin.exchange import PARTS, Refusal, reply
from broker.admin.token import Tokens
from broker.config.settings import Settings
from broker.network import http_server
from broker.runtime.workers import Workers
from protocol.errors import KafkaError

log = structlog.get_logger()

# Each module has `routes`, a `web.RouteTableDef`. It may also have `attach(app)`, to set up state.
ROUTE_MODULES = (
    "broker.admin.routes.status",
    "broker.admin.routes.access",
    "broker.admin.routes.topics",
    "broker.admin.routes.records",
    "broker.admin.routes.replica_records",
    "broker.admin.routes.cleanup",
    "broker.admin.routes.damage",
    "broker.admin.routes.backup",
    "broker.admin.routes.groups",
    "broker.admin.routes.group_changes",
    "broker.admin.routes.cluster",
    "broker.admin.routes.queues",
    "broker.admin.routes.schemas",
    "broker.admin.routes.metrics",
    "broker.admin.routes.console",
)
TESTING_ROUTE_MODULES = ("broker.testing.routes",)  # only with cordwood.testing=true
BUCKET_ROUTE_MODULES = ("broker.admin.routes.bucket",)  # only with cordwood.bucket.url

MAX_CONNECTIONS = 64
MAX_BODY_BYTES = 2 << 20


async def load(
    parts: Mapping[type, object],
    workers: Workers,
    settings: Settings,
    sockets: Sequence[socket.socket],
    listener_host: str,
    tokens: Tokens,
    wrap_in_tls: http_server.WrapInTls | None,
) -> AbstractAsyncContextManager[None]:
    @web.middleware
    async def attend(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            app[guards.GUARDS].check(request)
            return await handler(request)
        except Exception as error:
            return _refuse(request, error)

    app = web.Application(middlewares=[attend], client_max_size=MAX_BODY_BYTES)
    app[PARTS] = parts
    app[guards.GUARDS] = guards.Guards(listener_host, tokens)
    app.on_response_prepare.append(_protect)
    for name in (
        *ROUTE_MODULES,
        *(TESTING_ROUTE_MODULES if settings.cordwood_testing else ()),
        *(BUCKET_ROUTE_MODULES if settings.cordwood_bucket_url else ()),
    ):
        module = await workers.run(partial(importlib.import_module, name))
        app.add_routes(module.routes)
        if attach := getattr(module, "attach", None):
            attach(app)
    return http_server.serving(app, sockets, MAX_CONNECTIONS, wrap_in_tls)


async def _protect(_request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(guards.PROTECTIVE_HEADERS)
    response.headers["Server"] = "cordwood"


def _refuse(request: web.Request, error: Exception) -> web.Response:
    if isinstance(error, Refusal):
        refusal = error
    elif isinstance(error, KafkaError):
        refusal = Refusal.of(error)
    elif isinstance(error, web.HTTPRequestEntityTooLarge):
        refusal = Refusal(f"A body may have {MAX_BODY_BYTES} bytes at most.", 413, "TOO_LARGE")
    elif isinstance(error, web.HTTPException):
        message = f"{error.reason}: {request.method} {request.path[:300]!r}"
        refusal = Refusal(message, error.status, HTTPStatus(error.status).name)
    elif isinstance(error, ConnectionError | web.RequestPayloadError):
        refusal = Refusal("The request was cut short.")
    else:
        log.error("HTTP request failed", path=request.path[:300], exc_info=error)
        refusal = Refusal("The broker failed; its log has the cause.", 500, "UNKNOWN_SERVER_ERROR")
    response = reply(refusal.body, refusal.status)
    if refusal.status == HTTPStatus.UNAUTHORIZED:
        response.headers["WWW-Authenticate"] = guards.CHALLENGE
    return response
