"""How this broker proves itself to another, on the listener that they share."""

import ssl

from broker.config.loading import StaticConfig
from broker.config.settings import Endpoint
from broker.security import jaas, oauthbearer, stores, tls
from broker.security.credentials import Credentials
from broker.security.listener_settings import ListenerSettings
from broker.security.sasl import enabled_mechanisms


def client_tls_context(
    static: StaticConfig, endpoint: Endpoint, reloaded: StaticConfig | None = None
) -> ssl.SSLContext | None:
    """One context serves every connection. Its stores may be `reloaded`. Raises StartupError."""
    settings = ListenerSettings(static, endpoint)
    current = settings.reloaded(reloaded or static)
    if not settings.has_tls:
        return None
    context = tls.new_context(ssl.PROTOCOL_TLS_CLIENT, settings)
    context.check_hostname = bool(settings.text("ssl.endpoint.identification.algorithm"))
    if not stores.load_trust(context, current):
        if settings.text("ssl.truststore.location") or settings.text("ssl.truststore.certificates"):
            raise current.refusal("ssl.truststore.location", "can be removed only with a restart")
        context.load_default_certs()
    shows_certificate = stores.load_identity(context, current)
    if tls.client_auth(settings) == ssl.CERT_REQUIRED and not shows_certificate:
        raise settings.refusal("ssl.client.auth", "needs a key store, for brokers to log in with")
    return context


def sasl_credentials(static: StaticConfig, endpoint: Endpoint) -> Credentials | None:
    """Raises StartupError."""
    settings = ListenerSettings(static, endpoint)
    if not settings.has_sasl:
        return None
    mechanism = static.settings.sasl_mechanism_inter_broker_protocol.upper()
    if mechanism not in (enabled := enabled_mechanisms(settings)):
        problem = f"is {mechanism}, and must be one of {', '.join(enabled)}"
        raise settings.refusal("sasl.mechanism.inter.broker.protocol", problem)
    if mechanism == oauthbearer.MECHANISM:
        problem = f"is {mechanism}, but brokers log in to each other with PLAIN or SCRAM"
        raise settings.refusal("sasl.mechanism.inter.broker.protocol", problem)
    options = jaas.options_for(settings, mechanism)
    user, password = options.get("username"), options.get("password")
    if not (user and password):
        problem = "needs a username and a password, for brokers to log in with"
        raise settings.refusal(jaas.KEY, problem, mechanism)
    return Credentials(mechanism, user, password)
