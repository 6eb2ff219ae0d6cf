"""The brokers of a cluster. A single node stores none of this."""

from msgspec import Struct

from broker.metadata.table import Table


class Address(Struct, frozen=True, array_like=True):
    host: str
    port: int


class Registration(Struct, frozen=True):
    """A running broker."""

    incarnation: int = 0  # differs for each start of the process
    addresses: dict[str, Address] = {}  # by listener name
    rack: str | None = None
    leaving: bool = False  # it is shutting down, and should lead nothing


class Member(Struct, frozen=True):
    """A broker that has joined at some time."""

    rack: str | None = None
    features: dict[str, int] = {}  # the highest level of each that it supports


# By node id. A registration vanishes with its broker's lease.
REGISTRATIONS = Table("brokers", Registration)
MEMBERS = Table("members", Member)
# The row "id" names the controller, and vanishes with its lease.
CONTROLLER = Table("controller", tuple[int, int])  # its node id and incarnation


class BrokerIdentity(Struct, frozen=True):
    """Which broker this is."""

    cluster_id: str
    node_id: int
