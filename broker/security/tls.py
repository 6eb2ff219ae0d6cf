"""A listener's TLS, from its settings."""

import ssl

from broker.security import stores
from broker.security.listener_settings import ListenerSettings

_CLIENT_AUTH = {
    "none": ssl.CERT_NONE,
    "requested": ssl.CERT_OPTIONAL,
    "required": ssl.CERT_REQUIRED,
}


def server_context(settings: ListenerSettings) -> ssl.SSLContext:
    """Raises StartupError."""
    context = new_context(ssl.PROTOCOL_TLS_SERVER, settings)
    if not stores.load_identity(context, settings):
        raise settings.refusal("ssl.keystore.location", "or ssl.keystore.key must be set for TLS")
    context.verify_mode = client_auth(settings)
    if context.verify_mode != ssl.CERT_NONE and not stores.load_trust(context, settings):
        # Java would let in whoever has a certificate from any public authority.
        raise settings.refusal(
            "ssl.client.auth", "needs ssl.truststore.location or ssl.truststore.certificates"
        )
    return context


def new_context(side: "ssl._SSLMethod", settings: ListenerSettings) -> ssl.SSLContext:
    names = settings.words("ssl.enabled.protocols") or ["TLSv1.2", "TLSv1.3"]
    versions = [ssl.TLSVersion[name.replace(".", "_")] for name in names]
    context = ssl.SSLContext(side)
    context.minimum_version, context.maximum_version = min(versions), max(versions)
    context.options |= ssl.OP_NO_RENEGOTIATION
    return context


def client_auth(settings: ListenerSettings) -> ssl.VerifyMode:
    """As in Kafka, a SASL listener asks for certificates only if its own setting says so."""
    if settings.protocol == "SASL_SSL" and not settings.has_own("ssl.client.auth"):
        return ssl.CERT_NONE
    return _CLIENT_AUTH[settings.text("ssl.client.auth")]
