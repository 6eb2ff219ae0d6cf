"""Who may ask for what: each token's holder, if there are tokens, and no page from elsewhere."""

import base64
from contextlib import suppress

from aiohttp import web

from broker.admin.exchange import API, Refusal, part
from broker.admin.token import ADMIN, ALLOWS, Tokens
from broker.network.http_server import is_from_another_site, names_this_machine
from broker.security.status import ADMIN_PORT, SecurityStatus

OPEN_PATHS = ("/healthz", "/readyz")
ACCESS_PATH = f"{API}/access"

# Any other GET is a read, and any other request a write.
_NEEDS = {"/metrics": "metrics", ACCESS_PATH: "metrics", f"{API}/topics/{{topic}}/explain": "read"}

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


class Guards:
    def __init__(self, listener_host: str, tokens: Tokens) -> None:
        self._listener_host, self._tokens = listener_host, tokens

    def check(self, request: web.Request) -> None:
        """Raises Refusal."""
        if request.path in OPEN_PATHS:
            return
        resource = request.match_info.route.resource
        usual = "read" if request.method in ("GET", "HEAD") else "write"
        needed = _NEEDS.get(resource.canonical if resource else "", usual)
        if needed not in ALLOWS[role := self.role_of(request) or ADMIN]:
            enough = "the admin token" if needed == "write" else "the read or the admin token"
            raise Refusal(f"This needs {enough}, and was given the {role} token.", 403, "FORBIDDEN")

    def may_read(self, request: web.Request) -> bool:
        """For an open path: whether the request could read the API."""
        with suppress(Refusal):
            return "read" in ALLOWS[self.role_of(request) or ADMIN]
        return False

    def role_of(self, request: web.Request) -> str | None:
        """Which token it has; None if the port needs none. Raises Refusal."""
        if is_from_another_site(request):
            raise Refusal("A page from another origin may not use this API.", 403, "FORBIDDEN")
        if not self._tokens.needed:
            # Anyone can point a name of theirs at 127.0.0.1, and so give a page the same origin.
            if not names_this_machine(request, self._listener_host):
                message = "Use localhost or 127.0.0.1, or set cordwood.admin.token for other names."
                raise Refusal(message, 403, "FORBIDDEN")
            return None
        if role := self._tokens.role_of(offered := _offered_token(request)):
            return role
        if offered:  # a browser always begins without one
            part(request, SecurityStatus).failed_logins[ADMIN_PORT, "token"] += 1
        message = (
            "The token is missing or wrong. It is cordwood.admin.token, "
            "or else the file admin.token in the broker's data directory."
        )
        raise Refusal(message, 401, "UNAUTHORIZED")


GUARDS = web.AppKey("guards", Guards)


def _offered_token(request: web.Request) -> bytes:
    scheme, _, credentials = request.headers.get("Authorization", "").partition(" ")
    with suppress(ValueError):
        if scheme.lower() == "bearer":
            return credentials.strip().encode(errors="surrogateescape")
        if scheme.lower() == "basic":
            return base64.b64decode(credentials).partition(b":")[2]
    return b""
