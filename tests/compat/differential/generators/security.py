"""Requests about security, for brokers with no authorizer and no SASL listener."""

from tests.compat.differential.generators.drawing import generates


@generates("CREATE_ACLS", "DESCRIBE_ACLS", "DELETE_ACLS")
def _acls(w, version):
    fields = {
        "resource_type": lambda: w.pick(2, 3, 5),
        "resource_name": lambda: w.pick(*w.topics),
        "resource_pattern_type": lambda: w.pick(3, 4),
        "pattern_type": lambda: w.pick(1, 2, 3, 4),
        "principal": lambda: w.pick("User:alice", "User:*"),
        "host": "*",
        "operation": lambda: w.pick(2, 3, 4, 8),
        "permission_type": lambda: w.pick(2, 3),
    }
    return fields | {f"{name}_filter": value for name, value in fields.items()}


@generates("SASL_HANDSHAKE")
def _sasl_handshake(w, version):
    return {"mechanism": w.pick("PLAIN", "SCRAM-SHA-256", "nonsense")}


@generates("DESCRIBE_USER_SCRAM_CREDENTIALS", "ALTER_USER_SCRAM_CREDENTIALS")
def _scram_credentials(w, version):
    """Deletions or upsertions: sent both, Kafka's broker can lose what its controller stored."""
    return {
        w.pick("deletions", "deletions", "upsertions"): [],
        "name": lambda: w.mostly(w.prefix + w.pick("alice", "bob", "carol"), ""),
        "mechanism": lambda: w.mostly(w.pick(1, 2), 0, 3),
        "iterations": lambda: w.mostly(w.pick(4096, 8192), 4095, 16385, -1),
        "salt": b"salt",
        "salted_password": b"p" * 32,
    }
