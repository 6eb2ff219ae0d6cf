"""TLS on the admin port, by the same code as on a Kafka listener."""

from broker.config.loading import StaticConfig
from broker.config.reloading import Reloader
from broker.config.settings import Endpoint
from broker.runtime.errors import StartupError
from broker.security.listener_settings import ListenerSettings
from broker.security.status import ADMIN_PORT, SecurityStatus
from broker.security.tls import Tls

_PREFIX = "cordwood.admin."


def tls_of(static: StaticConfig, reloader: Reloader, status: SecurityStatus) -> Tls:
    """Raises StartupError."""
    return Tls(_Settings(static, Endpoint(ADMIN_PORT, "SSL", "", 0)), reloader, status)


class _Settings(ListenerSettings):
    """The port has keys of its own, and takes nothing from those of the Kafka listeners."""

    def text(self, key: str, mechanism: str | None = None) -> str:
        return self._static.texts.get(_PREFIX + key, "none" if key == "ssl.client.auth" else "")

    def refusal(self, key: str, problem: str, mechanism: str | None = None) -> StartupError:
        key = _PREFIX + key
        problem = problem.replace("ssl.key.password", "ssl.keystore.password")
        problem = problem.replace("ssl.keystore.password", f"{_PREFIX}ssl.keystore.password")
        return StartupError(f"{self._static.origin_of(key)}: {key} {problem}")
