"""A key and value as somebody wrote them."""

from msgspec import Struct


class Given(Struct, frozen=True):
    key: str
    text: str
    origin: str  # "server.properties line 4", "--override", "KAFKA_NODE_ID"
