"""The differences that are deliberate. docs/compatibility.md gives the reason for each."""

import re

from protocol.api_keys import ApiKey
from protocol.errors import ErrorCode as Code
from tests.compat.differential.comparing import ABSENT

_EPISODE = re.compile(r"episode-\d+-")
_OF_RAFT = re.compile(
    r".*\[__cluster_metadata].*\.(leader_epoch|high_watermark|log_end_offset)"
    r"|nodes\[.*]\.listeners\[(PLAINTEXT|CONTROLLER)]"
)
_LOWEST_VERSIONS = {
    (f"api_keys[{ApiKey.DESCRIBE_LOG_DIRS}].min_version", 0),
    (f"api_keys[{ApiKey.LIST_CONFIG_RESOURCES}].min_version", 1),
}
# What Kafka offers and we do not. Any other API that goes missing fails the test.
_LACKED = """
    CREATE_DELEGATION_TOKEN RENEW_DELEGATION_TOKEN EXPIRE_DELEGATION_TOKEN DESCRIBE_DELEGATION_TOKEN
    UPDATE_FEATURES UNREGISTER_CONTROLLER ADD_RAFT_VOTER REMOVE_RAFT_VOTER
    READ_SHARE_GROUP_STATE_SUMMARY
    STREAMS_GROUP_HEARTBEAT STREAMS_GROUP_DESCRIBE STREAMS_GROUP_TOPOLOGY_DESCRIPTION_UPDATE
"""
LACKED_APIS = {ApiKey[name] for name in _LACKED.split()}
_LOGGERS = 8  # a type of resource

# What we name, and what Kafka may name instead, when the state adds a second fault to a mistake.
_SETTINGS_FAULTS = (
    {Code.UNKNOWN_TOPIC_OR_PARTITION, Code.INVALID_TOPIC_EXCEPTION},
    {Code.INVALID_CONFIG, Code.INVALID_REQUEST},
)
_RIVAL_FAULTS = {
    ApiKey.ALTER_CONFIGS: _SETTINGS_FAULTS,
    ApiKey.INCREMENTAL_ALTER_CONFIGS: _SETTINGS_FAULTS,
    ApiKey.PRODUCE: (
        {Code.MESSAGE_TOO_LARGE, Code.INVALID_RECORD, Code.CORRUPT_MESSAGE},
        {
            Code.INVALID_TXN_STATE,
            Code.TRANSACTION_ABORTABLE,
            Code.INVALID_PRODUCER_EPOCH,
            Code.INVALID_PRODUCER_ID_MAPPING,
            Code.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
        },
    ),
}


def is_known(request, difference, prefix):
    path, ours, kafkas = difference
    if "barrier" in path or any(name != prefix for name in _EPISODE.findall(path)):
        return True  # not this episode's doing
    match request.API_KEY, difference.field.rpartition(".")[2]:
        case (
            _,
            "error_message"
            | "acknowledge_error_message"
            | "batch_index_error_message"
            | "documentation",
        ):
            return True
        case api, "error_code" if api in _RIVAL_FAULTS:
            return ours in _RIVAL_FAULTS[api][0] and kafkas in _RIVAL_FAULTS[api][1]
        case ApiKey.API_VERSIONS, name:
            return _is_a_narrower_offer(name, difference)
        case ApiKey.PRODUCE, "log_start_offset":
            return kafkas == -1
        case ApiKey.LIST_CONFIG_RESOURCES, "config_resources":
            return ours == ABSENT and kafkas["resource_type"] == _LOGGERS
        case ApiKey.DESCRIBE_TOPIC_PARTITIONS, _:
            return any(not topic.name for topic in request.topics)
        case ApiKey.FETCH, "session_id":
            return not any(topic.partitions for topic in request.topics)
        case ApiKey.ELECT_LEADERS, "error_code":
            return not request.topic_partitions and ours == Code.INVALID_REQUEST
        case ApiKey.CREATE_TOPICS, "value" if kafkas in _values_in(request):
            return ours in (kafkas.strip().lower(), _as_double(kafkas))
        case ApiKey.DESCRIBE_LOG_DIRS, name:
            return name in ("total_bytes", "usable_bytes") or "[__" in path
        case ApiKey.ALTER_PARTITION_REASSIGNMENTS, "allow_replication_factor_change":
            return not request.topics
        case ApiKey.CREATE_TOPICS | ApiKey.DESCRIBE_CONFIGS, name:
            return _is_known_setting(name, difference)
    is_of_raft = request.API_KEY == ApiKey.DESCRIBE_QUORUM and _OF_RAFT.fullmatch(path)
    return bool(is_of_raft) or _follows_later_in_a_share_group(request, difference)


def _follows_later_in_a_share_group(request, difference):
    """Kafka assigns in the heartbeat after the join, which takes one more epoch."""
    name = difference.field.rpartition(".")[2]
    if request.API_KEY not in (ApiKey.SHARE_GROUP_HEARTBEAT, ApiKey.SHARE_GROUP_DESCRIBE):
        return False
    if name in ("member_epoch", "group_epoch", "assignment_epoch"):
        return min(difference.ours, difference.kafkas) > 0
    return difference.field.startswith("assignment") and request.member_epoch == 0


def _is_a_narrower_offer(name, difference):
    path, ours, kafkas = difference
    if name == "min_version":
        return (path, ours) in _LOWEST_VERSIONS
    if name == "max_version":
        return ours < kafkas
    if name == "api_keys":
        return ours == ABSENT and kafkas["api_key"] in LACKED_APIS
    return "features" in name


def _values_in(request):
    return {entry.value for topic in request.topics for entry in topic.configs}


def _as_double(text):
    return str(float(text)) if re.fullmatch(r"[\d.]+", text) else None


def _is_known_setting(name, difference):
    path, ours, kafkas = difference
    if re.search(r"\[(local|remote)\..*synonyms", path):
        return ours == ABSENT
    if "[node.id].synonyms" in path:  # which has a default here
        return kafkas == ABSENT
    if "[min.insync.replicas]" in path:  # Kafka stores a cluster-wide default as it starts
        return "synonyms" in path or (name, kafkas) == ("config_source", 3)
    return name == "value" and "[max.decompressed.message.bytes]" in path
