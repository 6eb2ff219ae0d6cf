"""Who may ask: the holder of the token if there is one, and never a page from elsewhere."""

import base64
import hmac
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import urlsplit

from aiohttp import web

from broker.admin.exchange import Refusal
from broker.network.addresses import is_loopback

OPEN_PATH = "/healthz"
IS_TRUSTED = web.AppKey[Callable[[web.Request], bool]]("is_trusted")

PROTECTIVE_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
# Makes a browser ask for the token.
CHALLENGE = 'Basic realm="cordwood: any user name, and the token as the password", charset="UTF-8"'


def is_trusted(request: web.Request, listener_host: str, token: str | None) -> bool:
    """For the open path: whether the request would be let in elsewhere."""
    with suppress(Refusal):
        _require_trust(request, listener_host, token)
        return True
    return False


def check(request: web.Request, listener_host: str, token: str | None) -> None:
    """Raises Refusal."""
    if request.path != OPEN_PATH:
        _require_trust(request, listener_host, token)


def _require_trust(request: web.Request, listener_host: str, token: str | None) -> None:
    if _is_from_another_site(request):
        raise Refusal("A page from another origin may not use this API.", 403, "FORBIDDEN")
    if token is None:
        # Anyone can point a name of theirs at 127.0.0.1, and their page then has the same origin.
        if not _names_this_machine(request.host, listener_host):
            message = "Use localhost or 127.0.0.1, or set cordwood.admin.token for other names."
            raise Refusal(message, 403, "FORBIDDEN")
    elif not hmac.compare_digest(_offered_token(request), token.encode()):
        message = (
            "The token is missing or wrong. It is cordwood.admin.token, "
            "or else the file admin.token in the broker's data directory."
        )
        raise Refusal(message, 401, "UNAUTHORIZED")


def _is_from_another_site(request: web.Request) -> bool:
    origin = request.headers.get("Origin")
    if origin is not None and origin.lower().partition("://")[2] != request.host.lower():
        return True
    follows_link = request.path == "/" and request.headers.get("Sec-Fetch-Dest") == "document"
    site = request.headers.get("Sec-Fetch-Site", "none")
    return site not in ("none", "same-origin") and not follows_link


def _names_this_machine(host_header: str, listener_host: str) -> bool:
    with suppress(ValueError):
        host = urlsplit(f"//{host_header}").hostname or ""
        return host in ("localhost", listener_host.lower()) or is_loopback(host)
    return False


def _offered_token(request: web.Request) -> bytes:
    scheme, _, credentials = request.headers.get("Authorization", "").partition(" ")
    with suppress(ValueError):
        if scheme.lower() == "bearer":
            return credentials.strip().encode(errors="surrogateescape")
        if scheme.lower() == "basic":
            return base64.b64decode(credentials).partition(b":")[2]
    return b""
