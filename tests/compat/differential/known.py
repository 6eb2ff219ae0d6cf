"""The differences that are deliberate. docs/compatibility.md gives the reason for each."""

import re

from protocol.api_keys import ApiKey
from protocol.errors import ErrorCode
from tests.compat.differential.comparing import ABSENT

_EPISODE = re.compile(r"episode-\d+-")

# An entry with several of these faults is refused for whichever a broker checks first.
_RIVAL_FAULTS = {
    "ALTER_CONFIGS": "UNKNOWN_TOPIC_OR_PARTITION INVALID_CONFIG",
    "INCREMENTAL_ALTER_CONFIGS": "UNKNOWN_TOPIC_OR_PARTITION INVALID_CONFIG",
    "CREATE_TOPICS": "INVALID_REPLICA_ASSIGNMENT INVALID_TOPIC_EXCEPTION INVALID_CONFIG",
    "CONSUMER_GROUP_HEARTBEAT": "INVALID_REGULAR_EXPRESSION FENCED_MEMBER_EPOCH",
}


def is_known(request, difference, prefix):
    path, ours, kafkas = difference
    if "barrier" in path or any(name != prefix for name in _EPISODE.findall(path)):
        return True  # not this episode's doing
    match request.API_KEY, difference.field.rpartition(".")[2]:
        case _, "error_message" | "batch_index_error_message" | "documentation":
            return True
        case api, "error_code":
            faults = _RIVAL_FAULTS.get(api.name, "").split()
            return {ErrorCode(ours).name, ErrorCode(kafkas).name} <= set(faults)
        case ApiKey.API_VERSIONS, name:
            return "features" in name or name == "max_version" or ours == ABSENT
        case ApiKey.PRODUCE, "log_start_offset":
            return kafkas == -1
        case ApiKey.FETCH, "aborted_transactions":
            return not ours and not kafkas
        case ApiKey.DESCRIBE_LOG_DIRS, name:
            return name in ("total_bytes", "usable_bytes") or "[__" in path
        case ApiKey.ALTER_PARTITION_REASSIGNMENTS, "allow_replication_factor_change":
            return not request.topics
        case ApiKey.CREATE_TOPICS | ApiKey.DESCRIBE_CONFIGS, name:
            return _is_known_setting(name, difference)
    return False


def _is_known_setting(name, difference):
    path, _, kafkas = difference
    if "[min.insync.replicas]" in path:  # Kafka stores a cluster-wide default as it starts
        return "synonyms" in path or (name, kafkas) == ("config_source", 3)
    return name == "value" and "[max.decompressed.message.bytes]" in path
