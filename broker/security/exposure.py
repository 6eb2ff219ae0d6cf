"""Whether the broker is set up to keep anybody out. Asking loads no security code."""

from broker.config.settings import Settings


def uses_authentication(settings: Settings) -> bool:
    """Whether the operator means to keep anybody out. Any TLS listener may ask for certificates."""
    return settings.authorizer_class_name is not None or any(
        endpoint.protocol != "PLAINTEXT" for endpoint in settings.endpoints
    )
