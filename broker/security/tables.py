"""ACLs and SCRAM users as the metadata keeps them. Numbers are Kafka's wire codes."""

import hashlib
from enum import IntEnum

from msgspec import Struct, json

from broker.metadata.table import Table
from broker.security.access import Operation, Resource

# etcd takes 128 operations in a transaction.
ROWS_PER_WRITE = 100

SCRAM_MECHANISMS = {1: "SCRAM-SHA-256", 2: "SCRAM-SHA-512"}


class Pattern(IntEnum):
    LITERAL = 3
    PREFIXED = 4


class Permission(IntEnum):
    DENY = 2
    ALLOW = 3


class Acl(Struct, frozen=True, order=True):
    """Its fields are in the order of the wire."""

    resource: Resource
    name: str
    pattern: Pattern
    principal: str
    host: str
    operation: Operation
    permission: Permission

    @property
    def row(self) -> str:
        """Made from the content, so that a rule is never stored twice."""
        return hashlib.sha256(json.encode(self)).hexdigest()[:32]


class Credential(Struct, frozen=True):
    """Enough to check a password, and not enough to log in."""

    user: str
    mechanism: str
    salt: bytes
    iterations: int
    stored_key: bytes
    server_key: bytes

    @property
    def row(self) -> str:
        return credential_row(self.user, self.mechanism)


def credential_row(user: str, mechanism: str) -> str:
    return f"{mechanism}/{user}"


# Store a value with `TABLE.put(value.row, value)`.
ACLS = Table("acls", Acl)
CREDENTIALS = Table("scram-credentials", Credential)
