"""Calls other brokers by their node ids, over the listener that is meant for that."""

import ssl
from functools import partial

from broker.client.client import Address, KafkaClient, Security
from broker.client.connection import Connection, R, Unreachable
from broker.config.loading import StaticConfig
from broker.config.reloading import Reloader
from broker.config.settings import Endpoint, Settings
from broker.metadata.service import Metadata
from broker.runtime.errors import StartupError
from broker.security.client import client_tls_context, sasl_credentials
from broker.security.listener_settings import ListenerSettings
from protocol.codec import Request

CONNECT_SECONDS = 5.0
ANSWER_SECONDS = 10.0


class Peers:
    def __init__(self, static: StaticConfig, metadata: Metadata) -> None:
        """Raises StartupError if the settings do not let it log in to the others."""
        endpoint = _inter_broker_endpoint(static.settings)
        security = Security(
            client_tls_context(static, endpoint), sasl_credentials(static, endpoint)
        )
        client_id = f"broker-{static.settings.node_id}"
        self._client = KafkaClient(client_id, security, CONNECT_SECONDS, ANSWER_SECONDS)
        self._metadata, self._listener = metadata, endpoint.name
        self._static, self._endpoint = static, endpoint

    def follow_certificates(self, reloader: Reloader) -> None:
        """New connections then use the stores as they are now."""

        def use(context: ssl.SSLContext | None) -> None:
            self._client.security = self._client.security._replace(tls=context)

        if self._endpoint.has_tls:
            read = partial(client_tls_context, self._static, self._endpoint)
            files = ListenerSettings(self._static, self._endpoint).store_files
            reloader.watch("certificates for other brokers", read, use, files)

    async def connect(self, node_id: int) -> Connection:
        host, port = address = self._address(node_id)
        try:
            return await self._client.connect(address)
        except Unreachable as error:
            raise Unreachable(f"{host}:{port}: {error}") from error

    async def ask(
        self, node_id: int, request: Request, kind: type[R], wait_seconds: float = 0
    ) -> R:
        return await self._client.call(self._address(node_id), request, kind, wait_seconds)

    def _address(self, node_id: int) -> Address:
        broker = self._metadata.image.brokers.get(node_id)
        if not (address := broker and broker.addresses.get(self._listener)):
            raise Unreachable(f"broker {node_id} is not running with listener {self._listener}")
        return address.host, address.port


def _inter_broker_endpoint(settings: Settings) -> Endpoint:
    endpoints = settings.endpoints
    name = (settings.inter_broker_listener_name or settings.security_inter_broker_protocol).upper()
    for endpoint in endpoints:
        if endpoint.name == name or len(endpoints) == 1:
            return endpoint
    raise StartupError("A cluster with several listeners needs inter.broker.listener.name")
