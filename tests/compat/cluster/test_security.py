"""A cluster whose etcd and listeners are all secured."""

from contextlib import closing

import pytest
from kafka import KafkaProducer

from harness.brokers import StartFailed
from harness.certificates import Identity
from harness.cluster import Cluster
from harness.etcd import Etcd
from harness.processes import free_port
from harness.waiting import wait_until

SCRAM = "org.apache.kafka.common.security.scram.ScramLoginModule"


@pytest.fixture
def authority(tmp_path):
    return Identity(tmp_path, "CN=authority", key_usage=False)  # as `openssl req` makes one


@pytest.fixture
def etcd(tmp_path, authority):
    """It wants a certificate and a password. Its gateway refuses one with a common name."""
    server = authority.issue("O=etcd")
    flags = [
        f"--cert-file={server.chain_file}",
        f"--key-file={server.pem_file()}",
        f"--trusted-ca-file={authority.chain_file}",
        "--client-cert-auth",
        "--bcrypt-cost=4",
    ]
    etcd = Etcd(tmp_path / "secured", flags, authority.client_context(server))
    try:
        etcd.start().require_login("s3cret")
        yield etcd
    finally:
        etcd.kill()


@pytest.mark.cordwood_only("a cluster on etcd")
def test_brokers_log_in_to_etcd_and_to_each_other(start_cordwood, tmp_path, authority, etcd):
    own = authority.issue("O=cordwood")
    settings = {
        "cordwood.etcd.endpoints": f"https://127.0.0.1:{free_port()},{etcd.url}",  # one is down
        "cordwood.etcd.ca.file": authority.chain_file,
        "cordwood.etcd.cert.file": own.chain_file,
        "cordwood.etcd.key.file": own.pem_file(),
        "cordwood.etcd.username": "brokers",
        "cordwood.etcd.password": "s3cret",
        "ssl.keystore.location": own.pem_file(),
        "ssl.truststore.location": authority.chain_file,
        "sasl.enabled.mechanisms": "SCRAM-SHA-256",
        "sasl.mechanism.inter.broker.protocol": "SCRAM-SHA-256",
        "sasl.jaas.config": f'{SCRAM} required username="broker" password="between";',
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:broker",
        "default.replication.factor": 2,
    }
    cluster = Cluster(start_cordwood, tmp_path, settings, cuttable=False)
    for _ in range(2):
        broker = cluster.add()
        broker.settings["listeners"] = f"SASL_SSL://{broker.bootstrap}"
    with pytest.raises(StartFailed, match="invalid user ID or password"):
        cluster.add({"cordwood.etcd.password": "wrong"}).start()
    cluster.start(1, 2)

    producer = KafkaProducer(
        bootstrap_servers=cluster.brokers[2].bootstrap,
        security_protocol="SASL_SSL",
        ssl_cafile=authority.chain_file,
        sasl_mechanism="SCRAM-SHA-256",
        sasl_plain_username="broker",
        sasl_plain_password="between",
        acks="all",
    )
    with closing(producer):
        producer.send("guarded", b"replicated").get(60)
        assert all(b"replicated" in cluster.stored(node, "guarded") for node in (1, 2))

        etcd.kill()
        etcd.start()  # which voids the brokers' tokens
        wait_until(lambda: producer.partitions_for("after-the-restart"))
    assert not any("s3cret" in each.log_text() for each in cluster.brokers.values())


@pytest.mark.long
@pytest.mark.cordwood_only("a cluster on etcd")
def test_a_refusal_by_etcd_names_its_cause(start_cordwood, tmp_path, authority, etcd):
    def refusal(shown=None, trusted=authority, **others):
        settings = {"endpoints": etcd.url, "username": "brokers", "password": "s3cret"}
        settings["ca.file"] = trusted and trusted.chain_file
        settings["cert.file"] = shown and shown.pem_file()
        with pytest.raises(StartFailed) as failure:
            start_cordwood({f"cordwood.etcd.{k}": v for k, v in (settings | others).items()})
        return failure.value.output.splitlines()[-1]

    own = authority.issue("O=cordwood")
    assert "one without a CN" in refusal(authority.issue("CN=brokers"))
    assert "wants a client certificate" in refusal()
    assert "cordwood.etcd.ca.file" in refusal(own, Identity(tmp_path, "CN=other"))
    assert "set cordwood.etcd.username" in refusal(own, username=None, password=None)
    assert "must name a user who may read and write" in refusal(own, prefix="/theirs")
