"""Validates OAuth access tokens, which are signed JWTs, however they arrived."""

import ssl
from typing import Any, NamedTuple

import jwt

from broker.config.reloading import Reloader
from broker.runtime.errors import StartupError
from broker.runtime.workers import Workers
from broker.security import jaas, stores
from broker.security.exchange import AuthenticationFailed
from broker.security.jwks import ALGORITHMS, KeySet
from broker.security.listener_settings import ListenerSettings
from broker.security.oauthbearer import MECHANISM

MAX_TOKEN_BYTES = 64 << 10
MAX_EXPIRY = 1 << 40  # seconds; as good as never, and it fits every timer and field

_URL = "sasl.oauthbearer.jwks.endpoint.url"
_PROBLEMS: dict[type, str] = {
    jwt.ExpiredSignatureError: "the token has expired",
    jwt.ImmatureSignatureError: "the token is not valid yet",
    jwt.InvalidAudienceError: "the token's audience is not sasl.oauthbearer.expected.audience",
    jwt.InvalidIssuerError: "the token's issuer is not sasl.oauthbearer.expected.issuer",
}


class Bearer(NamedTuple):
    user: str
    expires: float  # seconds since 1970. It is accepted for `skew_seconds` more

    @property
    def principal(self) -> str:
        return f"User:{self.user}"


class TokenValidator:
    def __init__(self, settings: ListenerSettings) -> None:
        """Raises StartupError."""

        def text(key: str) -> str:
            return settings.text(f"sasl.oauthbearer.{key}", MECHANISM)

        self.skew_seconds = int(text("clock.skew.seconds"))
        self._audience = settings.words("sasl.oauthbearer.expected.audience", MECHANISM) or None
        self._issuer = text("expected.issuer") or None
        self._user_claim = text("sub.claim.name")
        if not (url := settings.text(_URL, MECHANISM)):
            problem = f"must be set for {MECHANISM}, since unsigned tokens are refused"
            raise settings.refusal(_URL, problem)
        tls = _trust(settings) if url.lower().startswith("https:") else None
        try:
            self._keys = KeySet(url, int(text("jwks.endpoint.refresh.ms")), tls)
        except ValueError as error:
            raise settings.refusal(_URL, str(error), MECHANISM) from None

    def start(self, workers: Workers, reloader: Reloader) -> None:
        """Keeps the keys current from now on."""
        self._keys.start(workers)
        reloader.on_request.append(self._keys.job.wake)

    async def validate(self, token: str) -> Bearer:
        """Raises AuthenticationFailed, whose message says why and quotes nothing of the token."""
        if len(token) > MAX_TOKEN_BYTES:
            raise AuthenticationFailed(f"the token is over {MAX_TOKEN_BYTES >> 10} KiB")
        try:
            claims = await self._claims(token)
            user, expires = claims.get(self._user_claim), min(int(claims["exp"]), MAX_EXPIRY)
        except jwt.MissingRequiredClaimError as error:
            raise AuthenticationFailed(f"the token has no {error.claim} claim") from None
        except (jwt.PyJWTError, ValueError, TypeError, OverflowError, RecursionError) as error:
            problem = _PROBLEMS.get(type(error), "the token is not a well-formed JWT")
            raise AuthenticationFailed(problem) from None
        if not (isinstance(user, str) and user.strip() and user.isprintable()):
            raise AuthenticationFailed(f"the token's {self._user_claim} claim names no user")
        return Bearer(user.strip(), expires)

    async def _claims(self, token: str) -> dict[str, Any]:
        header = jwt.get_unverified_header(token)
        if (algorithm := header.get("alg")) not in ALGORITHMS:
            raise AuthenticationFailed("the token is not signed with a private key")
        for key in await self._keys.find(header.get("kid"), algorithm):
            try:
                return jwt.decode(
                    token,
                    key.key,
                    [algorithm],
                    {"require": ["exp"]},
                    audience=self._audience,
                    issuer=self._issuer,
                    leeway=self.skew_seconds,
                )
            except jwt.InvalidSignatureError:
                continue
        raise AuthenticationFailed(f"no key at {_URL} signed the token")


class _ModuleOptions:
    """As in Kafka, the login module's `ssl.*` options are for reaching the issuer."""

    def __init__(self, settings: ListenerSettings) -> None:
        self._settings, self._options = settings, jaas.options_for(settings, MECHANISM)

    def text(self, key: str) -> str:
        return self._options.get(key, "")

    def refusal(self, key: str, problem: str) -> StartupError:
        return self._settings.refusal(jaas.KEY, f"has an option {key} that {problem}", MECHANISM)


def _trust(settings: ListenerSettings) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if not stores.load_trust(context, _ModuleOptions(settings)):
        context.load_default_certs()
    return context
