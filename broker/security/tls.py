"""A listener's TLS, from its settings. New certificates serve the connections that come later."""

import asyncio
import ssl
from collections.abc import Callable

import structlog

from broker.config.areas.security import TLS_VERSIONS
from broker.config.loading import StaticConfig
from broker.config.reloading import Reloader
from broker.security import stores
from broker.security.listener_settings import ListenerSettings
from broker.security.status import SecurityStatus, Validity
from broker.security.tls_layer import CHUNK_BYTES, TlsLayer

log = structlog.get_logger()

_PROTOCOLS = "ssl.enabled.protocols"
_CLIENT_AUTH = {
    "none": ssl.CERT_NONE,
    "requested": ssl.CERT_OPTIONAL,
    "required": ssl.CERT_REQUIRED,
}


class Tls:
    def __init__(
        self, settings: ListenerSettings, reloader: Reloader, status: SecurityStatus
    ) -> None:
        """Raises StartupError."""
        self._settings, self._status = settings, status
        self._context: ssl.SSLContext
        what = f"certificates of {settings.name}"
        reloader.watch(what, self._load, self._use, settings.store_files)
        if old := [name for name in settings.words(_PROTOCOLS) if name not in TLS_VERSIONS]:
            log.warning(
                "old TLS versions not offered", versions=",".join(old), listener=settings.name
            )
        self._scratch = memoryview(bytearray(CHUNK_BYTES))
        self.requires_certificate = self._context.verify_mode == ssl.CERT_REQUIRED
        self.principal_of: Callable[[bytes], str] | None = None
        # With SASL, the login names the principal.
        if self._context.verify_mode != ssl.CERT_NONE and not settings.has_sasl:
            self.principal_of = _principal_mapping(settings)

    def wrap(self, inner: asyncio.BufferedProtocol, report: Callable[[str], None]) -> TlsLayer:
        layer = TlsLayer(self._context, self._scratch, inner, report)
        layer.on_failed_handshake = self._count_failure
        return layer

    def _count_failure(self) -> None:
        self._status.failed_logins[self._settings.name, "TLS"] += 1

    def _use(self, loaded: tuple[ssl.SSLContext, Validity]) -> None:
        self._context, validity = loaded
        self._status.note_certificate(self._settings.name, validity)

    def _load(self, static: StaticConfig) -> tuple[ssl.SSLContext, Validity]:
        """Only the stores come from the newest settings. The rest changes with a restart."""
        current = self._settings.reloaded(static)
        context = new_context(ssl.PROTOCOL_TLS_SERVER, self._settings)
        if not (chain := stores.load_identity(context, current)):
            raise current.refusal("ssl.keystore.location", "or ssl.keystore.key must be set")
        context.verify_mode = client_auth(self._settings)
        if context.verify_mode != ssl.CERT_NONE and not stores.load_trust(context, current):
            # Java would let in whoever has a certificate from any public authority.
            problem = "needs ssl.truststore.location or ssl.truststore.certificates"
            raise current.refusal("ssl.client.auth", problem)
        try:
            return context, stores.validity_of(chain)
        except ValueError:
            raise current.refusal("ssl.keystore.location", "holds a damaged certificate") from None


def new_context(side: "ssl._SSLMethod", settings: ListenerSettings) -> ssl.SSLContext:
    names = settings.words(_PROTOCOLS) or TLS_VERSIONS
    versions = [ssl.TLSVersion[name.replace(".", "_")] for name in names if name in TLS_VERSIONS]
    if not versions:
        raise settings.refusal(_PROTOCOLS, f"must list {' or '.join(TLS_VERSIONS)}")
    context = ssl.SSLContext(side)
    context.minimum_version, context.maximum_version = min(versions), max(versions)
    context.options |= ssl.OP_NO_RENEGOTIATION
    return context


def client_auth(settings: ListenerSettings) -> ssl.VerifyMode:
    """As in Kafka, a SASL listener asks for certificates only if its own setting says so."""
    if settings.has_sasl and not settings.has_own("ssl.client.auth"):
        return ssl.CERT_NONE
    return _CLIENT_AUTH[settings.text("ssl.client.auth")]


def _principal_mapping(settings: ListenerSettings) -> Callable[[bytes], str]:
    from broker.security.principals import PrincipalMapper

    key = "ssl.principal.mapping.rules"
    try:
        return PrincipalMapper(settings.text(key)).principal_of
    except ValueError as error:
        raise settings.refusal(key, str(error)) from None
