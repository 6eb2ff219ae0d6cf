"""Brokers that log in to each other, and users and ACLs that etcd keeps."""

from pathlib import Path

import pytest

from broker.security.access import Operation, Resource
from broker.security.oauthbearer import BearerLogin
from harness.certificates import Identity
from harness.client import Client, succeeded
from harness.cluster import running_cluster
from harness.issuer import Issuer
from harness.processes import free_port
from harness.waiting import wait_until
from protocol.messages.alter_user_scram_credentials import (
    AlterUserScramCredentialsRequest,
    ScramCredentialDeletion,
)
from protocol.messages.create_acls import CreateAclsRequest
from protocol.messages.delete_acls import DeleteAclsFilter, DeleteAclsRequest
from tests.blackbox.security.secured import (
    ANY,
    AUTHORIZER,
    PASSWORD,
    SCRAM_MODULE,
    SHA512,
    acl,
    describe_users,
    find_acls,
    login_for,
    try_log_in,
    upsertion,
)
from tests.compat.clients.toolchains import require

pytestmark = pytest.mark.cordwood_only("a cluster on etcd")


@pytest.mark.parametrize("protocol", ["SASL_SSL", "SSL"])
def test_replication_is_authenticated(start_cordwood, tmp_path, protocol):
    """Each broker has a name of its own, and only the brokers may fetch as followers."""
    require("etcd")
    authority = Identity(tmp_path, "CN=Test authority")

    def start(settings, started):
        broker = start_cordwood(settings, started=started)
        name = f"broker{broker.node_id}"
        broker.settings["listeners"] += f",{protocol}://{broker.host}:{free_port()}"
        broker.settings |= {
            "ssl.keystore.location": authority.issue(f"CN={name}").pem_file(),
            "sasl.jaas.config": f'{SCRAM_MODULE} username="{name}" password="{PASSWORD}";',
        }
        return broker

    settings = {
        "security.inter.broker.protocol": protocol,
        "ssl.truststore.location": authority.chain_file,
        "ssl.client.auth": "required",
        "ssl.principal.mapping.rules": "RULE:^CN=(.*)$/$1/",
        "sasl.enabled.mechanisms": SHA512,
        "sasl.mechanism.inter.broker.protocol": SHA512,
        "authorizer.class.name": AUTHORIZER,
        "allow.everyone.if.no.acl.found": True,
        "super.users": "User:broker1;User:broker2",
        "default.replication.factor": 2,
        "connections.max.reauth.ms": 300,  # so the brokers log in again as they replicate
    }
    with running_cluster(start, tmp_path, 2, settings, cuttable=False) as cluster:
        first, second = (broker.connect() for broker in cluster.brokers.values())
        rules = [acl("ANONYMOUS", Operation.ALTER, Resource.CLUSTER)]
        rules += [acl("many", Operation.READ, Resource.TOPIC, f"t{n}") for n in range(350)]
        for result in first.call(CreateAclsRequest(rules)).results:
            succeeded(result)
        wait_until(lambda: len(find_acls(second)) == len(rules), "the ACLs to spread")

        topic = cluster.create_topic([1, 2])
        for _ in range(3):
            first.produce(topic, bytes(900_000))
        cluster.wait_for_agreement(topic)
        assert describe_users(second).keys() == (
            {"broker1", "broker2"} if protocol == "SASL_SSL" else set()
        )

        many = DeleteAclsFilter(ANY, None, ANY, "User:many", None, ANY, ANY)
        succeeded(second.call(DeleteAclsRequest([many])).filter_results[0])
        wait_until(lambda: len(find_acls(first)) == 1, "the removal to spread")
        for broker in cluster.brokers.values():
            assert "did not log in again" not in broker.log_text()

        # Under a new authority, a broker that stays up must both trust and show anew.
        successor = Identity(tmp_path, "CN=Second authority")
        Path(settings["ssl.truststore.location"]).write_text(successor.chain_text)
        for node_id, broker in cluster.brokers.items():
            renewed = Path(successor.issue(f"CN=broker{node_id}").pem_file())
            renewed.replace(broker.settings["ssl.keystore.location"])
        cluster.brokers[1].restart()
        followed = cluster.create_topic([1, 2])
        cluster.brokers[1].connect().produce(followed, b"after")
        cluster.wait_for_agreement(followed)


def test_logins_end_on_every_broker(start_cordwood, tmp_path):
    require("etcd")
    issuer, ports = Issuer(tmp_path), {1: free_port(), 2: free_port()}

    def start(settings, started):
        broker = start_cordwood(settings, started=started)
        broker.settings["listeners"] += f",SASL_PLAINTEXT://{broker.host}:{ports[broker.node_id]}"
        return broker

    settings = issuer.settings() | {
        "sasl.enabled.mechanisms": f"{SHA512},OAUTHBEARER",
        "sasl.oauthbearer.clock.skew.seconds": 0,
    }
    with running_cluster(start, tmp_path, 2, settings, cuttable=False) as cluster:
        first, second = (broker.connect() for broker in cluster.brokers.values())
        first.call(AlterUserScramCredentialsRequest(upsertions=[upsertion("ann", SHA512)]))
        wait_until(lambda: "ann" in describe_users(second))
        host = cluster.brokers[2].host
        with Client(host, ports[2]) as ann, Client(host, ports[2]) as bearer:
            succeeded(try_log_in(bearer, BearerLogin(issuer.token(seconds=2))))
            succeeded(try_log_in(ann, login_for(SHA512, "ann")))
            first.call(AlterUserScramCredentialsRequest([ScramCredentialDeletion("ann", 2)]))
            assert ann.closed_by_broker() and bearer.closed_by_broker()
