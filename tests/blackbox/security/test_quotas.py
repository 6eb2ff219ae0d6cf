"""Quotas behind TLS and a login."""

from harness.client import succeeded
from harness.quotas import remove_quotas, set_quota
from protocol.messages.metadata import MetadataRequest
from tests.blackbox.quotas.test_throttling import TRICKLE, has_reply, produce
from tests.blackbox.security.secured import PLAIN, login_for, try_log_in


def test_a_quota_follows_the_user_who_logged_in(secured):
    admin, topic = secured.admin, secured.admin.create_topic()
    set_quota(admin, {"ip": None}, connection_creation_rate=10**6)  # which comes before TLS
    set_quota(admin, {"user": "admin"}, producer_byte_rate=TRICKLE)
    try:
        limited = secured.connect("BOTH")
        succeeded(try_log_in(limited, login_for(PLAIN, "admin")))
        assert produce(limited, topic) > 0
        limited.send(MetadataRequest([]), 12)
        assert produce(admin, topic) == 0 and not has_reply(limited)  # which is anonymous
    finally:
        remove_quotas(admin)
