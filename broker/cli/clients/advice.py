"""A broker's error codes and OpenSSL's reasons in plain words, each with the next step."""

import re

from broker.cli.output import not_found
from protocol.errors import ErrorCode, KafkaError

TOPIC_SETTINGS = "`cordwood topics describe TOPIC --all` shows them all."
_ACLS = "`cordwood acls check` says which rule decides, and `cordwood acls add` grants more."
_STATUS = "`cordwood cluster status` shows what is down."
_NO_LEADER = "A partition has no leader that answers.", _STATUS
_NO_COORDINATOR = "No coordinator is ready.", _STATUS
_FEW_REPLICAS = "Fewer replicas are in sync than min.insync.replicas asks for.", _STATUS
_TOO_LARGE = (
    "A record is larger than the topic takes.",
    "Raise max.message.bytes with `cordwood topics alter`.",
)
_HAS_MEMBERS = "The group has members.", "Stop them first."

# The cause, for a broker that sends only the code, and the next step.
_WORDS = {
    ErrorCode.UNKNOWN_SERVER_ERROR: ("The broker failed.", "Its log says why."),
    ErrorCode.TOPIC_AUTHORIZATION_FAILED: ("You may not do that with this topic.", _ACLS),
    ErrorCode.GROUP_AUTHORIZATION_FAILED: ("You may not do that with this group.", _ACLS),
    ErrorCode.CLUSTER_AUTHORIZATION_FAILED: ("You may not do that with the cluster.", _ACLS),
    ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED: ("You may not use that id.", _ACLS),
    ErrorCode.SECURITY_DISABLED: (
        "The broker checks no ACLs.",
        "Start it with authorizer.class.name=org.apache.kafka.metadata.authorizer."
        "StandardAuthorizer, and with your own principal in super.users.",
    ),
    ErrorCode.UNKNOWN_TOPIC_OR_PARTITION: (
        "The topic or partition does not exist.",
        "`cordwood topics list` shows those that do.",
    ),
    ErrorCode.INVALID_TOPIC_EXCEPTION: (
        "A name has up to 249 letters, digits, '.', '_' and '-', and is not the broker's own.",
        "Choose another name.",
    ),
    ErrorCode.TOPIC_ALREADY_EXISTS: (
        "The topic already exists.",
        "Change it with `cordwood topics alter`, or give --if-not-exists.",
    ),
    ErrorCode.TOPIC_DELETION_DISABLED: ("No topic may be deleted.", "See delete.topic.enable."),
    ErrorCode.POLICY_VIOLATION: ("The topic's policy forbids that.", "See its cleanup.policy."),
    ErrorCode.OFFSET_OUT_OF_RANGE: (
        "That offset is outside the log.",
        "`cordwood topics describe` shows where each partition starts and ends.",
    ),
    ErrorCode.INVALID_TIMESTAMP: (
        "A record's timestamp is too far from now.",
        "See the topic's message.timestamp.before.max.ms and message.timestamp.after.max.ms.",
    ),
    ErrorCode.INVALID_RECORD: (
        "A record was refused.",
        "A compacted topic needs a --key, and one that validates schemas needs a --subject.",
    ),
    ErrorCode.MESSAGE_TOO_LARGE: _TOO_LARGE,
    ErrorCode.RECORD_LIST_TOO_LARGE: ("A record is larger than a segment.", "Raise segment.bytes."),
    ErrorCode.LEADER_NOT_AVAILABLE: _NO_LEADER,
    ErrorCode.NOT_LEADER_OR_FOLLOWER: _NO_LEADER,
    ErrorCode.NOT_ENOUGH_REPLICAS: _FEW_REPLICAS,
    ErrorCode.NOT_ENOUGH_REPLICAS_AFTER_APPEND: _FEW_REPLICAS,
    ErrorCode.KAFKA_STORAGE_ERROR: (
        "The broker's disk is full or failing.",
        "`cordwood health --strict` says more.",
    ),
    ErrorCode.REQUEST_TIMED_OUT: ("The broker gave up waiting, and may still do it.", _STATUS),
    ErrorCode.NOT_CONTROLLER: ("The cluster cannot change its metadata now.", _STATUS),
    ErrorCode.COORDINATOR_NOT_AVAILABLE: _NO_COORDINATOR,
    ErrorCode.COORDINATOR_LOAD_IN_PROGRESS: _NO_COORDINATOR,
    ErrorCode.NOT_COORDINATOR: _NO_COORDINATOR,
    ErrorCode.NON_EMPTY_GROUP: _HAS_MEMBERS,
    ErrorCode.UNKNOWN_MEMBER_ID: _HAS_MEMBERS,
    ErrorCode.INVALID_GROUP_ID: ("That is no group's name.", "Give one that is not empty."),
    ErrorCode.THROTTLING_QUOTA_EXCEEDED: ("A quota is used up.", "See `cordwood quotas list`."),
    ErrorCode.UNSUPPORTED_VERSION: ("The broker does not serve that.", "It may be too old."),
}

_TLS_WORDS = {
    "WRONG_VERSION": "the listener does not speak TLS. Leave out --tls, or use its TLS port.",
    "RECORD_LAYER": "the listener does not speak TLS. Leave out --tls, or use its TLS port.",
    "CERTIFICATE_REQUIRED": "the listener wants a certificate. Give one with --cert-file.",
    "ALERT": "the listener refuses this client. Check --cert-file against what the broker trusts.",
    "mismatch": "its certificate is for another host name. Connect by a name that is in it.",
    "expired": "its certificate has expired. Renew it on the broker.",
    "certificate": "its certificate is not trusted. Name its authority with --ca-file.",
}


def describe(error: KafkaError) -> str:
    unknown = f"The broker answered {error.code.name}.", ""
    cause, step = _WORDS.get(error.code, unknown)
    if unknown_key := re.match(r"Unknown topic config name: (\S+)", error.message or ""):
        from broker.config.topic_keys import TOPIC_KEYS

        return not_found("topic setting", unknown_key[1], TOPIC_KEYS, TOPIC_SETTINGS).message
    return f"{(error.message or cause).rstrip('. ')}. {step}".strip()


def tls_advice(reason: str) -> str:
    found = (words for part, words in _TLS_WORDS.items() if part in reason)
    return next(found, f"{reason}. Check that the port is a TLS listener's.")
