"""The settings of one group: config resources of type 32."""

import pytest

from harness.client import succeeded
from harness.waiting import wait_until
from protocol.errors import ErrorCode
from protocol.messages.list_config_resources import ListConfigResourcesRequest
from tests.blackbox.groups.members import Consumer, describe_consumers, new_group
from tests.blackbox.test_configs import APPEND, DEFAULT, DELETE, SET, STATIC, edit, settled

GROUP, OWN = 32, 8  # a type of resource, and a source
SESSION, HEARTBEAT = "consumer.session.timeout.ms", "consumer.heartbeat.interval.ms"


def groups_with_settings(client):
    reply = succeeded(client.call(ListConfigResourcesRequest([GROUP]), 1))
    return [each.resource_name for each in reply.config_resources]


def test_a_setting_is_described_and_listed_until_it_is_deleted(client, group):
    inherited = [(f"group.{SESSION}", "45000", DEFAULT)]
    assert settled(client, GROUP, group, SESSION, "45000", DEFAULT) == inherited
    settled(client, GROUP, group, HEARTBEAT, "50", STATIC)
    succeeded(edit(client, GROUP, group, (SESSION, SET, "55000"), validate_only=True))
    assert group not in groups_with_settings(client)

    succeeded(edit(client, GROUP, group, (SESSION, SET, "50000")))
    synonyms = settled(client, GROUP, group, SESSION, "50000", OWN)
    assert synonyms == [(SESSION, "50000", OWN), *inherited]
    assert group in groups_with_settings(client)

    succeeded(edit(client, GROUP, group, (SESSION, DELETE, None)))
    settled(client, GROUP, group, SESSION, "45000", DEFAULT)
    assert group not in groups_with_settings(client)


@pytest.mark.parametrize(
    "edits",
    [
        [(SESSION, SET, "60001")],
        [(SESSION, SET, "soon")],
        [(SESSION, APPEND, "50000")],
        [(HEARTBEAT, SET, "49")],
        [(HEARTBEAT, SET, "900"), (SESSION, SET, "900")],
        [("retention.ms", SET, "1")],
    ],
)
def test_a_bad_setting_is_refused(client, group, edits):
    result = edit(client, GROUP, group, *edits)
    assert result.error_code == ErrorCode.INVALID_CONFIG and edits[0][0] in result.error_message


def test_members_follow_the_settings_of_their_own_group(client, group, topic):
    hurried = Consumer(client, group, topic).join()
    usual = Consumer(client, new_group(client), topic).join()
    succeeded(edit(client, GROUP, group, (HEARTBEAT, SET, "70")))
    wait_until(lambda: hurried.beat().heartbeat_interval_ms == 70)
    assert usual.beat().heartbeat_interval_ms == 50

    succeeded(edit(client, GROUP, group, (HEARTBEAT, SET, "80"), (SESSION, SET, "300")))
    wait_until(lambda: hurried.beat().heartbeat_interval_ms == 80)
    hurried.beat()
    wait_until(lambda: not describe_consumers(client, group).members, "the session to end")
    succeeded(usual.beat())
