"""A listener's TLS, from its settings."""

import asyncio
import ssl
from collections.abc import Callable

import structlog

from broker.config.areas.security import TLS_VERSIONS
from broker.security import stores
from broker.security.listener_settings import ListenerSettings
from broker.security.tls_layer import CHUNK_BYTES, TlsLayer

log = structlog.get_logger()

_PROTOCOLS = "ssl.enabled.protocols"
_CLIENT_AUTH = {
    "none": ssl.CERT_NONE,
    "requested": ssl.CERT_OPTIONAL,
    "required": ssl.CERT_REQUIRED,
}


class Tls:
    def __init__(self, settings: ListenerSettings) -> None:
        """Raises StartupError."""
        self._context = context = new_context(ssl.PROTOCOL_TLS_SERVER, settings)
        if old := [name for name in settings.words(_PROTOCOLS) if name not in TLS_VERSIONS]:
            log.warning(
                "old TLS versions not offered", versions=",".join(old), listener=settings.name
            )
        self._scratch = memoryview(bytearray(CHUNK_BYTES))
        if not stores.load_identity(context, settings):
            raise settings.refusal("ssl.keystore.location", "or ssl.keystore.key must be set")
        context.verify_mode = client_auth(settings)
        self.requires_certificate = context.verify_mode == ssl.CERT_REQUIRED
        self.principal_of: Callable[[bytes], str] | None = None
        if context.verify_mode == ssl.CERT_NONE:
            return
        if not stores.load_trust(context, settings):
            # Java would let in whoever has a certificate from any public authority.
            problem = "needs ssl.truststore.location or ssl.truststore.certificates"
            raise settings.refusal("ssl.client.auth", problem)
        if not settings.has_sasl:  # with SASL, the login names the principal
            self.principal_of = _principal_mapping(settings)

    def wrap(self, inner: asyncio.BufferedProtocol, report: Callable[[str], None]) -> TlsLayer:
        return TlsLayer(self._context, self._scratch, inner, report)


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
