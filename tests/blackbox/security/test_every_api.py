"""Walks the registry: no API can be used before a login, or without its permissions."""

from itertools import product

import pytest
from msgspec import Struct
from msgspec.structs import asdict

from broker.requests.registry import SERVED
from broker.security.access import Operation, Resource
from harness.client import succeeded
from harness.transactions import (
    GROUP_KEY,
    Transactor,
    committed_offset,
    find_coordinator,
    patiently,
)
from harness.waiting import wait_until
from protocol.api_keys import ApiKey
from protocol.errors import ErrorCode
from protocol.messages.api_versions import ApiVersionsRequest
from protocol.messages.sasl_authenticate import SaslAuthenticateRequest
from protocol.messages.sasl_handshake import SaslHandshakeRequest
from tests.blackbox.security.secured import (
    ALLOW,
    DENY,
    PREFIXED,
    SHA256,
    acl,
    describe_users,
    find_acls,
    login_for,
)
from tests.blackbox.security.uses import uses

OPEN_TO_ALL = {
    ApiKey.API_VERSIONS,
    ApiKey.SASL_HANDSHAKE,
    ApiKey.SASL_AUTHENTICATE,
    ApiKey.DESCRIBE_CLUSTER,
}
REFUSALS = {code for code in ErrorCode if code.name.endswith("_AUTHORIZATION_FAILED")}
RESOURCES = (Resource.TOPIC, Resource.GROUP, Resource.TRANSACTIONAL_ID, Resource.CLUSTER)
ON_RECORD = uses("")
USES = [
    pytest.param(api, index, id=f"{api.name}-{index}")
    for api in SERVED
    for index in range(len(ON_RECORD[api]))
]


def error_codes(value):
    if isinstance(value, list):
        return set().union(*map(error_codes, value))
    if not isinstance(value, Struct):
        return set()
    own = {each for name, each in asdict(value).items() if name.endswith("error_code")}
    return own | error_codes(list(asdict(value).values()))


def versions_of(secured, use):
    offers = secured.admin.call(ApiVersionsRequest(), 0).api_keys
    (offer,) = (each for each in offers if each.api_key == use.api)
    lowest, highest = SERVED[use.api]
    highest = min(highest, offer.max_version, use.until)
    versions = range(max(lowest, offer.min_version, use.since), highest + 1)
    assert versions
    return versions


class World:
    """A topic with a record, a group with an offset, a transactional id and an ACL: one name."""

    def __init__(self, secured):
        self._secured, self._admin = secured, secured.admin
        self.name = name = self._admin.create_topic()
        topic_id = self._admin.metadata([name]).topics[0].topic_id
        self.uses = uses(name, topic_id, secured.broker.node_id)
        self._admin.produce(name, b"first")
        find_coordinator(self._admin, name, GROUP_KEY)
        commit = self.uses[ApiKey.OFFSET_COMMIT][0].request
        commit.topics[0].partitions[0].committed_offset = 1
        wait_until(lambda: error_codes(self._admin.call(commit)) == {0})
        self._transactor = Transactor(self._admin, name).init()
        secured.grant(acl("somebody", Operation.READ, Resource.TOPIC, name))

    def state(self):
        admin, name = self._admin, self.name
        transaction = self.uses[ApiKey.DESCRIBE_TRANSACTIONS][0].request
        return [
            admin.metadata([name, f"{name}-new"]).topics,
            (admin.start_offset(name), admin.end_offset(name)),
            [admin.call(use.request) for use in self.uses[ApiKey.DESCRIBE_CONFIGS]],
            committed_offset(admin, name, name),
            patiently(lambda: admin.call(transaction).transaction_states[0]),
            find_acls(admin, name=name, pattern=3),
            describe_users(admin, name),
        ]

    def client(self, *, allowed=(), denied=()):
        """A new user's connection. The rules are pairs of an operation and a kind of resource."""
        user, client = self._secured.new_client()
        rules = [
            acl(user, operation, resource, permission=permission)
            if resource is Resource.CLUSTER
            else acl(user, operation, resource, self.name, pattern=PREFIXED, permission=permission)
            for permission, pairs in ((ALLOW, allowed), (DENY, denied))
            for operation, resource in pairs
        ]
        if rules:
            self._secured.grant(*rules)
        return client


@pytest.mark.parametrize("api", SERVED, ids=lambda api: api.name)
def test_every_api_has_its_permissions_on_record(api):
    assert ON_RECORD[api], f"add {api.name} to uses.py"
    assert all(use.needs for use in ON_RECORD[api]) or api in OPEN_TO_ALL


@pytest.mark.parametrize(("api", "index"), USES)
def test_each_permission_is_needed_and_together_they_suffice(secured, api, index):
    world = World(secured)
    versions = versions_of(secured, ON_RECORD[api][index])
    needs = [need if isinstance(need, list) else [need] for need in ON_RECORD[api][index].needs]

    def is_refused(client, version):
        use = world.uses[api][index]
        reply = client.call(use.request, version)
        return use.shows not in repr(reply) if use.shows else bool(error_codes(reply) & REFUSALS)

    before = world.state()
    everything = [(Operation.ALL, resource) for resource in RESOURCES]
    lacking = {str(need): world.client(allowed=everything, denied=need) for need in needs}
    for what, client in (lacking | {"anything": world.client()} if needs else {}).items():
        for version in versions:
            assert is_refused(client, version), f"version {version} works without {what}"
    assert world.state() == before

    for number, enough in enumerate(product(*needs)):
        world = World(secured) if number else world
        client = world.client(allowed=enough)
        for version in versions:
            assert not is_refused(client, version), f"version {version} needs more than {enough}"


@pytest.mark.parametrize("steps_taken", [0, 1, 2], ids=["connected", "handshake", "challenged"])
def test_nothing_is_served_before_the_login_is_complete(secured, steps_taken):
    """Whoever is anonymous is a super user here, so only the login stands in the way."""
    world, user = World(secured), secured.new_user()
    before = world.state()
    steps = [
        SaslHandshakeRequest(SHA256),
        SaslAuthenticateRequest(login_for(SHA256, user).step(b"")),
    ]
    expected = (ApiKey.SASL_AUTHENTICATE,) if steps_taken else (ApiKey.SASL_HANDSHAKE,)
    for api in SERVED.keys() - {ApiKey.API_VERSIONS, *expected}:
        use = world.uses[api][0]
        with secured.connect() as client:
            for step in steps[:steps_taken]:
                succeeded(client.call(step))
            client.send(use.request, versions_of(secured, use)[-1])
            if not client.closed_by_broker():  # Kafka may say why first
                assert secured.broker.name == "kafka", api.name
                client.receive()
                assert client.closed_by_broker(), api.name
    assert world.state() == before
