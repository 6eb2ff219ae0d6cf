"""AlterClientQuotas and DescribeClientQuotas."""

import math

import pytest

from harness.quotas import ANY, DEFAULT, EXACT, alteration, quotas, set_quota
from protocol.errors import ErrorCode
from protocol.messages.alter_client_quotas import AlterClientQuotasRequest


def test_filters_find_what_was_set(client):
    pair = {"client-id": "app", "user": "ada"}, {"request_percentage": 150.5}
    user = {"user": "ada"}, {"producer_byte_rate": 1000, "consumer_byte_rate": 2000}
    anybody = {"user": None}, {"controller_mutation_rate": 0.5}
    address = {"ip": "192.0.2.1"}, {"connection_creation_rate": 3}
    for entity, rates in (pair, user, anybody, address):
        set_quota(client, entity, **rates)

    assert quotas(client) == [pair, address, user, anybody]
    assert quotas(client, ("user", ANY, None)) == [pair, user, anybody]
    assert quotas(client, ("user", EXACT, "ada")) == [pair, user]
    assert quotas(client, ("user", EXACT, "ada"), strict=True) == [user]
    assert quotas(client, ("user", DEFAULT, None)) == [anybody]

    set_quota(client, user[0], producer_byte_rate=None)
    set_quota(client, pair[0], request_percentage=None)
    assert quotas(client, ("user", EXACT, "ada")) == [(user[0], {"consumer_byte_rate": 2000})]


@pytest.mark.parametrize(
    ("entity", "rates"),
    [
        ({}, {"producer_byte_rate": 1}),
        ({"group": "g"}, {"producer_byte_rate": 1}),
        ({"user": ""}, {"producer_byte_rate": 1}),
        ({"user": "ada", "ip": "192.0.2.1"}, {"producer_byte_rate": 1}),
        ({"user": "ada"}, {"consumer_byte_rate": 1, "producer_byte_rate": 1.5}),
        ({"user": "ada"}, {"request_percentage": 0}),
        ({"user": "ada"}, {"connection_creation_rate": 1}),
        ({"ip": None}, {"connection_creation_rate": 2**31}),
        *(
            pytest.param(*each, marks=pytest.mark.cordwood_only("Kafka is more lenient"))
            for each in (
                ({"user": "ada"}, {"request_percentage": math.nan}),
                ({"user": "ada"}, {"request_percentage": math.inf}),
                ({"ip": "localhost"}, {"connection_creation_rate": 1}),
            )
        ),
    ],
)
def test_a_bad_quota_is_refused_whole(client, entity, rates):
    (result,) = client.call(AlterClientQuotasRequest([alteration(entity, **rates)])).entries
    assert result.error_code == ErrorCode.INVALID_REQUEST and result.error_message
    assert quotas(client) == []
