"""The registry of a broker that has logins, TLS and ACLs."""

import httpx
import pytest

from broker.security.access import Operation, Resource
from harness.brokers import Cordwood, StartFailed
from harness.client import unique_name
from harness.issuer import Issuer
from protocol.errors import ErrorCode
from protocol.messages.sync_schemas import SyncSchemasRequest
from tests.blackbox.registry.rest import Rest, record, with_registry
from tests.blackbox.security.secured import MECHANISMS, PASSWORD, Secured, acl
from tests.broker.cli.running import Commands

LIKE = "cordwood.registry.security.listener"


@pytest.fixture(scope="module")
def issuer(tmp_path_factory):
    return Issuer(tmp_path_factory.mktemp("issuer"))


@pytest.fixture(scope="module")
def secured(broker_starter, tmp_path_factory, issuer):
    """Its registry follows BOTH, which is the only listener with logins and TLS."""
    tokens = {"listener.name.both.sasl.enabled.mechanisms": ",".join([*MECHANISMS, "OAUTHBEARER"])}
    settings = with_registry() | issuer.settings() | tokens
    with (
        broker_starter(Cordwood) as start,
        Secured(start, tmp_path_factory.mktemp("certificates"), settings) as secured,
    ):
        yield secured


def rest_of(secured, user=None, password=PASSWORD, certificate=None, **options):
    context = secured.authority.client_context(certificate)
    return Rest(secured.broker, "https", context, auth=user and (user, password), **options)


def test_it_takes_the_brokers_users_and_tokens_and_nobody_else(secured, issuer, tmp_path):
    def bearing(token):
        return rest_of(secured, headers={"Authorization": f"Bearer {token}"})

    users = ["alice", *map(secured.new_user, MECHANISMS[1:])]
    for rest in (*(rest_of(secured, user) for user in users), bearing(issuer.token())):
        assert rest("GET", "/subjects") == []
    for rest in (
        rest_of(secured),
        rest_of(secured, "nobody"),
        *(rest_of(secured, user, wrong) for user in users for wrong in ("wrong", "")),
        bearing(issuer.token(seconds=-600)),
        bearing(Issuer(tmp_path).token()),
        rest_of(secured, headers={"Authorization": "Basic %%%"}),
    ):
        assert rest.error("GET", "/subjects") == 40101
    with pytest.raises(httpx.TransportError):
        Rest(secured.broker, auth=("alice", PASSWORD))("GET", "/subjects")


def test_a_subject_follows_its_topics_acls(secured):
    topic, other, user = unique_name("topic"), unique_name("other"), secured.new_user()
    admin, rest, subject = rest_of(secured, "admin"), rest_of(secured, user), f"{topic}-value"
    schema_id, hidden = admin.register(subject, record("own")), admin.register(other, '"int"')
    path, evolved = f"/subjects/{subject}", {"schema": record("own", "more=")}
    steps = {
        Operation.READ: [
            ("GET", f"{path}/versions/1", {}),
            ("GET", f"/schemas/ids/{schema_id}", {}),
            ("POST", path, {"schema": record("own")}),
            ("POST", f"/compatibility{path}/versions", evolved),
        ],
        Operation.WRITE: [("POST", f"{path}/versions", evolved)],
        Operation.ALTER_CONFIGS: [
            ("PUT", f"/config/{subject}", {"compatibility": "NONE"}),
            ("PUT", f"/mode/{subject}", {"mode": "READWRITE"}),
        ],
        Operation.DELETE: [("DELETE", f"{path}/versions/2", {})],
    }
    for operation, calls in steps.items():
        for method, where, body in calls:
            assert rest.error(method, where, **body) == 40301, (method, where)
        secured.grant(acl(user, operation, Resource.TOPIC, topic))
        for method, where, body in calls:
            rest(method, where, **body)

    assert rest("GET", "/subjects") == [subject]
    assert [each["id"] for each in rest("GET", "/schemas")] == [schema_id]
    references = [{"name": "n", "subject": other, "version": 1}]
    for method, where, body in [
        ("GET", f"/schemas/ids/{hidden}", {}),
        ("POST", f"{path}/versions", evolved | {"references": references}),
        ("PUT", "/config", {"compatibility": "NONE"}),
        ("PUT", f"/mode/{subject}?force=true", {"mode": "IMPORT"}),
    ]:
        assert rest.error(method, where, **body) == 40301, (method, where)


def test_only_brokers_may_sync_schemas(secured):
    refusal = secured.log_in("alice").call(SyncSchemasRequest(), 0)
    assert refusal.error_code == ErrorCode.CLUSTER_AUTHORIZATION_FAILED


def test_commands_log_in(secured, issuer):
    run, address = Commands(secured.broker), rest_of(secured).url.removeprefix("https://")
    trusting = ["schemas", "list", "--registry-ca", secured.authority.chain_file, "--registry"]
    run(*trusting, f"https://alice:{PASSWORD}@{address}")
    run(*trusting, f"https://{address}", "--registry-token", issuer.token())
    refusal = run(*trusting, f"https://alice:guess@{address}", status=4)
    assert "missing or wrong" in refusal and "guess" not in refusal


def test_it_can_follow_a_listener_that_takes_certificates(start_broker, tmp_path):
    with Secured(start_broker, tmp_path, with_registry() | {LIKE: "mutual"}) as secured:
        shown = secured.authority.issue("CN=Shop,OU=Services")
        rest = rest_of(secured, certificate=shown)
        assert rest.error("POST", "/subjects/orders-key/versions", schema='"int"') == 40301
        secured.grant(acl("shop", Operation.WRITE, Resource.TOPIC, "orders"))
        rest.register("orders-key", '"int"')
        unmapped = rest_of(secured, certificate=secured.authority.issue("CN=No rule"))
        assert unmapped.error("GET", "/subjects") == 40101
        with pytest.raises(httpx.TransportError):
            rest_of(secured)("GET", "/subjects")


def test_a_listener_that_is_not_there_stops_the_start(start_broker):
    with pytest.raises(StartFailed, match="names SASL, which listeners does not"):
        start_broker(with_registry() | {LIKE: "SASL"})
