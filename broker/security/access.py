"""The vocabulary of permissions, with Kafka's wire codes."""

from enum import IntEnum
from typing import Protocol

ANONYMOUS = "User:ANONYMOUS"
CLUSTER_NAME = "kafka-cluster"


class Operation(IntEnum):
    ALL = 2
    READ = 3
    WRITE = 4
    CREATE = 5
    DELETE = 6
    ALTER = 7
    DESCRIBE = 8
    CLUSTER_ACTION = 9
    DESCRIBE_CONFIGS = 10
    ALTER_CONFIGS = 11
    IDEMPOTENT_WRITE = 12
    CREATE_TOKENS = 13
    DESCRIBE_TOKENS = 14
    TWO_PHASE_COMMIT = 15


class Resource(IntEnum):
    TOPIC = 2
    GROUP = 3
    CLUSTER = 4
    TRANSACTIONAL_ID = 5
    DELEGATION_TOKEN = 6
    USER = 7


_CONFIGURABLE = (Operation.DESCRIBE, Operation.DESCRIBE_CONFIGS, Operation.ALTER_CONFIGS)

# What a describe call reports on when it is asked for "authorized operations".
OPERATIONS_ON = {
    Resource.TOPIC: (
        *_CONFIGURABLE,
        Operation.READ,
        Operation.WRITE,
        Operation.CREATE,
        Operation.DELETE,
        Operation.ALTER,
    ),
    Resource.GROUP: (*_CONFIGURABLE, Operation.READ, Operation.DELETE),
    Resource.CLUSTER: (
        *_CONFIGURABLE,
        Operation.CREATE,
        Operation.ALTER,
        Operation.CLUSTER_ACTION,
        Operation.IDEMPOTENT_WRITE,
    ),
}


class Authorizer(Protocol):
    def allows(
        self,
        principal: str,
        host: str,
        operation: Operation,
        resource: Resource,
        name: str,
        quiet: bool = False,
    ) -> bool:
        """A refusal is counted and logged, unless `quiet`."""

    def allows_some(
        self, principal: str, host: str, operation: Operation, resource: Resource
    ) -> bool:
        """Whether the operation is allowed on at least one resource of the kind."""
