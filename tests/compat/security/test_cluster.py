"""Brokers that log in to each other, and users and ACLs that etcd keeps."""

import pytest

from broker.security.access import Operation, Resource
from harness.certificates import Identity
from harness.client import succeeded
from harness.cluster import running_cluster
from harness.processes import free_port
from harness.waiting import wait_until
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
