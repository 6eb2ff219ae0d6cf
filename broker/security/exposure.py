"""What the rest of the broker may ask about security without loading any of it."""

from broker.config.settings import Settings


def uses_authentication(settings: Settings) -> bool:
    """Whether the operator means to keep anybody out. Any TLS listener may ask for certificates."""
    return settings.authorizer_class_name is not None or any(
        endpoint.protocol != "PLAINTEXT" for endpoint in settings.endpoints
    )
