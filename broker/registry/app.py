"""The registry's aiohttp application: its routes, behind the checks on who is asking."""

import socket
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager

import structlog
from aiohttp import web
from aiohttp.typedefs import Handler

from broker.network import http_server
from broker.network.http_port import HttpPort
from broker.registry.access import Logins
from broker.registry.errors import Code, RegistryError
from broker.registry.parsing import MAX_TOTAL_BYTES
from broker.registry.routes import schemas, settings, subjects
from broker.registry.routes.exchange import CALLER, STORE, reply
from broker.registry.store import Store

log = structlog.get_logger()

MAX_CONNECTIONS = 256
_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Server": "cordwood",
    "X-Content-Type-Options": "nosniff",
}


def serving(
    store: Store, logins: Logins, port: HttpPort, sockets: Sequence[socket.socket]
) -> AbstractAsyncContextManager[None]:
    @web.middleware
    async def attend(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            _refuse_pages(request, port, logins.required)
            request[CALLER] = await logins.caller(request)
            response = await handler(request)
        except Exception as error:
            refusal = _refusal(request, error)
            response = reply({"error_code": refusal.code, "message": str(refusal)}, refusal.status)
            if refusal.code == Code.UNAUTHORIZED:
                response.headers["WWW-Authenticate"] = 'Basic realm="cordwood", charset="UTF-8"'
        response.headers.update(_HEADERS)
        return response

    app = web.Application(middlewares=[attend], client_max_size=MAX_TOTAL_BYTES)
    app[STORE] = store
    for route in (*schemas.routes, *subjects.routes, *settings.routes):
        assert isinstance(route, web.RouteDef)
        for path in {route.path, route.path.rstrip("/") + "/"}:  # some clients end theirs so
            app.router.add_route(
                route.method, path.replace("{subject}", "{subject:[^/]+}"), route.handler
            )
    wrap_in_tls = logins.tls.wrap if logins.tls else None
    return http_server.serving(app, sockets, MAX_CONNECTIONS, wrap_in_tls)


def _refuse_pages(request: web.Request, port: HttpPort, has_logins: bool) -> None:
    """The registry serves no page, so any origin is another one."""
    if "Origin" in request.headers or http_server.is_from_another_site(request):
        raise RegistryError(Code.FORBIDDEN, "A web page may not use this API.")
    # Programs reach an open port by any name, such as that of its container.
    is_browser = request.headers.get("User-Agent", "").startswith("Mozilla/")
    must_name_us = not has_logins and (is_browser or not port.exposed)
    if must_name_us and not http_server.names_this_machine(request, port.host):
        raise RegistryError(Code.FORBIDDEN, "Use localhost or 127.0.0.1.")


def _refusal(request: web.Request, error: Exception) -> RegistryError:
    if isinstance(error, RegistryError):
        return error
    if isinstance(error, web.HTTPException):
        return RegistryError(error.status, f"HTTP {error.status} {error.reason}")
    if isinstance(error, ConnectionError | web.RequestPayloadError):
        return RegistryError(Code.BAD_REQUEST, "The request was cut short.")
    log.error("schema registry request failed", path=request.path[:300], exc_info=error)
    return RegistryError(500, "The broker failed; its log has the cause.")
