"""How each API's response mirrors its request, and at which level an error belongs."""

from collections.abc import Mapping
from typing import NamedTuple

from protocol.api_keys import ApiKey
from protocol.errors import ErrorCode


class Level(NamedTuple):
    """A list in a request, each of whose entries gets one in the response."""

    asked: str
    answered: str
    # What identifies an entry: the answer's field, and the question's. Namesakes need no mention.
    renamed: Mapping[str, str | None] = {}  # None: the question is a bare number or name
    has_topics: bool = False


Path = tuple[Level, ...]  # outermost first; empty for the top of the response


def _topics(asked: str = "topics", answered: str = "topics") -> Level:
    return Level(asked, answered, has_topics=True)


def _indexes(asked: str, answered: str, field: str = "partition_index") -> Level:
    return Level(asked, answered, {field: None})


_PARTITIONS = Level("partitions", "partitions")
_BY_PARTITION = (_topics(), _PARTITIONS)
_BY_INDEX = (_topics(), _indexes("partition_indexes", "partitions"))
_SHARE_STATE = (_topics("topics", "results"), _PARTITIONS)
_ADDED = _indexes("partitions", "results_by_partition")

# An API that is not here has only the error code at the top of its response.
_PATHS: Mapping[ApiKey, Path] = {
    ApiKey.PRODUCE: (
        _topics("topic_data", "responses"),
        Level("partition_data", "partition_responses"),
    ),
    ApiKey.FETCH: (
        _topics("topics", "responses"),
        Level("partitions", "partitions", {"partition_index": "partition"}),
    ),
    ApiKey.LIST_OFFSETS: _BY_PARTITION,
    ApiKey.METADATA: (_topics(),),
    ApiKey.DESCRIBE_TOPIC_PARTITIONS: (_topics(),),
    ApiKey.OFFSET_COMMIT: _BY_PARTITION,
    ApiKey.OFFSET_FETCH: (Level("groups", "groups"), *_BY_INDEX),
    ApiKey.FIND_COORDINATOR: (Level("coordinator_keys", "coordinators", {"key": None}),),
    ApiKey.DESCRIBE_GROUPS: (Level("groups", "groups", {"group_id": None}),),
    ApiKey.CREATE_TOPICS: (_topics(),),
    ApiKey.DELETE_TOPICS: (_topics("topics", "responses"),),
    ApiKey.DELETE_RECORDS: _BY_PARTITION,
    ApiKey.OFFSET_FOR_LEADER_EPOCH: _BY_PARTITION,
    ApiKey.ADD_PARTITIONS_TO_TXN: (
        Level("transactions", "results_by_transaction", {"transactional_id": "transactional_id"}),
        _topics("topics", "topic_results"),
        _ADDED,
    ),
    ApiKey.WRITE_TXN_MARKERS: (Level("markers", "markers"), *_BY_INDEX),
    ApiKey.TXN_OFFSET_COMMIT: _BY_PARTITION,
    ApiKey.CREATE_ACLS: (Level("creations", "results"),),
    ApiKey.DELETE_ACLS: (Level("filters", "filter_results"),),
    ApiKey.DESCRIBE_CONFIGS: (_topics("resources", "results"),),
    ApiKey.ALTER_CONFIGS: (_topics("resources", "responses"),),
    # Of all directories together.
    ApiKey.ALTER_REPLICA_LOG_DIRS: (
        Level("dirs", "results", {"topic_name": "name"}),
        _indexes("partitions", "partitions"),
    ),
    ApiKey.CREATE_PARTITIONS: (_topics("topics", "results"),),
    ApiKey.DELETE_GROUPS: (Level("groups_names", "results", {"group_id": None}),),
    ApiKey.ELECT_LEADERS: (
        _topics("topic_partitions", "replica_election_results"),
        _indexes("partitions", "partition_result", "partition_id"),
    ),
    ApiKey.INCREMENTAL_ALTER_CONFIGS: (_topics("resources", "responses"),),
    ApiKey.ALTER_PARTITION_REASSIGNMENTS: (_topics("topics", "responses"), _PARTITIONS),
    ApiKey.OFFSET_DELETE: _BY_PARTITION,
    ApiKey.ALTER_CLIENT_QUOTAS: (Level("entries", "entries"),),
    # Of deletions and upsertions together.
    ApiKey.ALTER_USER_SCRAM_CREDENTIALS: (Level("upsertions", "results", {"user": "name"}),),
    ApiKey.DESCRIBE_PRODUCERS: _BY_INDEX,
    ApiKey.DESCRIBE_TRANSACTIONS: (
        Level("transactional_ids", "transaction_states", {"transactional_id": None}),
    ),
    ApiKey.CONSUMER_GROUP_DESCRIBE: (Level("group_ids", "groups", {"group_id": None}),),
    ApiKey.SHARE_GROUP_DESCRIBE: (Level("group_ids", "groups", {"group_id": None}),),
    ApiKey.INITIALIZE_SHARE_GROUP_STATE: _SHARE_STATE,
    ApiKey.READ_SHARE_GROUP_STATE: _SHARE_STATE,
    ApiKey.WRITE_SHARE_GROUP_STATE: _SHARE_STATE,
    ApiKey.DELETE_SHARE_GROUP_STATE: _SHARE_STATE,
    ApiKey.DESCRIBE_SHARE_GROUP_OFFSETS: (Level("groups", "groups"),),
}
# Up to that version, an API had another shape.
_OLD_PATHS: Mapping[ApiKey, tuple[int, Path]] = {
    ApiKey.OFFSET_FETCH: (7, _BY_INDEX),
    ApiKey.FIND_COORDINATOR: (3, ()),
    ApiKey.ADD_PARTITIONS_TO_TXN: (
        3,
        (_topics("v3_and_below_topics", "results_by_topic_v3_and_below"), _ADDED),
    ),
    ApiKey.DELETE_TOPICS: (5, (Level("topic_names", "responses", {"name": None}, True),)),
}

_ABOUT_A_SESSION = (
    ErrorCode.FETCH_SESSION_ID_NOT_FOUND,
    ErrorCode.INVALID_FETCH_SESSION_EPOCH,
    ErrorCode.FETCH_SESSION_TOPIC_ID_ERROR,
)
_ABOUT_THE_CLUSTER = (ErrorCode.CLUSTER_AUTHORIZATION_FAILED, ErrorCode.NOT_CONTROLLER)
_ABOUT_A_GROUPS_PARTITION = (
    ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
    ErrorCode.TOPIC_AUTHORIZATION_FAILED,
    ErrorCode.UNSTABLE_OFFSET_COMMIT,
    ErrorCode.GROUP_SUBSCRIBED_TO_TOPIC,
)


def names_topics(api: ApiKey) -> bool:
    return any(level.has_topics for level in _PATHS.get(api, ()))


def full_path(api: ApiKey, version: int) -> Path:
    last_old_version, old_path = _OLD_PATHS.get(api, (-1, ()))
    return old_path if version <= last_old_version else _PATHS.get(api, ())


def error_path(api: ApiKey, version: int, code: ErrorCode) -> Path:
    """Down to where Kafka reports that error, and its clients look for it."""
    path = full_path(api, version)
    match api:
        case ApiKey.FETCH if code in _ABOUT_A_SESSION:
            return ()
        case ApiKey.METADATA if code == ErrorCode.REBOOTSTRAP_REQUIRED:
            return ()
        case ApiKey.OFFSET_FETCH if code not in _ABOUT_A_GROUPS_PARTITION and version > 1:
            return path[:-2]
        case ApiKey.OFFSET_DELETE if code not in _ABOUT_A_GROUPS_PARTITION:
            return ()
        case ApiKey.ELECT_LEADERS if code in _ABOUT_THE_CLUSTER and version > 0:
            return ()
        case ApiKey.ALTER_PARTITION_REASSIGNMENTS if code in _ABOUT_THE_CLUSTER:
            return ()
    return path
