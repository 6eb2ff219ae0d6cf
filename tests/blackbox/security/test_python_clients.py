"""The three Python clients, through their own TLS and SASL code."""

import aiokafka
import confluent_kafka
import kafka
import pytest
from aiokafka.errors import KafkaError as AioKafkaError
from aiokafka.errors import TopicAuthorizationFailedError
from confluent_kafka import admin

from broker.security.access import Operation, Resource
from harness import certificates
from harness.client import unique_name
from harness.waiting import DEADLINE, wait_until
from tests.blackbox.security.secured import MECHANISMS, PASSWORD, PLAIN, SHA512, acl, find_acls


def writer_of(secured, topic, mechanism):
    user = "alice" if mechanism == PLAIN else secured.new_user(mechanism)
    secured.grant(
        *(acl(user, op, Resource.TOPIC, topic) for op in (Operation.WRITE, Operation.READ))
    )
    return user


def python_options(secured, user, mechanism, password=PASSWORD):
    return {
        "bootstrap_servers": secured.address("BOTH"),
        "security_protocol": "SASL_SSL",
        "ssl_context": secured.authority.client_context(),
        "sasl_mechanism": mechanism,
        "sasl_plain_username": user,
        "sasl_plain_password": password,
    }


def librdkafka_options(secured, user, mechanism):
    return {
        "bootstrap.servers": secured.address("BOTH"),
        "security.protocol": "SASL_SSL",
        "ssl.ca.location": secured.authority.chain_file,
        "sasl.mechanism": mechanism,
        "sasl.username": user,
        "sasl.password": PASSWORD,
    }


def deliver(options, topic):
    producer, errors = confluent_kafka.Producer(options), []
    producer.produce(topic, b"hello", on_delivery=lambda error, _: errors.append(error))
    producer.flush(DEADLINE)
    return errors


@pytest.mark.parametrize("mechanism", MECHANISMS)
async def test_aiokafka(secured, mechanism):
    topic = secured.admin.create_topic()
    user, group = writer_of(secured, topic, mechanism), unique_name("group")
    secured.grant(acl(user, Operation.READ, Resource.GROUP, group))
    options = python_options(secured, user, mechanism)
    async with aiokafka.AIOKafkaProducer(**options, enable_idempotence=True) as producer:
        await producer.send_and_wait(topic, b"hello")
        with pytest.raises(TopicAuthorizationFailedError):
            await producer.send_and_wait(unique_name(), b"hello")
    reading = {"group_id": group, "auto_offset_reset": "earliest", "fetch_max_wait_ms": 10}
    async with aiokafka.AIOKafkaConsumer(topic, **options, **reading) as consumer:
        assert (await consumer.getone()).value == b"hello"

    intruder = aiokafka.AIOKafkaProducer(**python_options(secured, user, mechanism, "wrong"))
    with pytest.raises(AioKafkaError):
        await intruder.start()
    await intruder.stop()


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_kafka_python(secured, mechanism):
    topic = secured.admin.create_topic()
    user = writer_of(secured, topic, mechanism)
    producer = kafka.KafkaProducer(**python_options(secured, user, mechanism))
    producer.send(topic, b"hello").get(DEADLINE)
    producer.close()
    assert secured.admin.values(topic) == [b"hello"]


def test_confluent_kafka_with_a_certificate(secured):
    topic = secured.admin.create_topic()
    options = {
        "bootstrap.servers": secured.address("MUTUAL"),
        "security.protocol": "SSL",
        "ssl.ca.location": secured.authority.chain_file,
        "ssl.keystore.location": secured.authority.issue("CN=rd,OU=Services").pkcs12_file(),
        "ssl.keystore.password": certificates.PASSWORD,
    }
    secured.grant(acl("rd", Operation.DESCRIBE, Resource.TOPIC, topic))
    (error,) = deliver(options, topic)
    assert error.code() == confluent_kafka.KafkaError.TOPIC_AUTHORIZATION_FAILED
    secured.grant(acl("rd", Operation.WRITE, Resource.TOPIC, topic))
    assert deliver(options, topic) == [None]


def test_confluent_kafka_adds_a_user_and_its_rights(secured):
    topic, user = secured.admin.create_topic(), unique_name("user")
    client = admin.AdminClient(librdkafka_options(secured, "admin", PLAIN))
    info = admin.ScramCredentialInfo(admin.ScramMechanism.SCRAM_SHA_512, 4096)
    upsertion = admin.UserScramCredentialUpsertion(user, info, PASSWORD.encode())
    client.alter_user_scram_credentials([upsertion])[user].result(DEADLINE)
    rule = admin.AclBinding("topic", topic, "literal", f"User:{user}", "*", "write", "allow")
    client.create_acls([rule])[rule].result(DEADLINE)
    wait_until(lambda: find_acls(secured.admin, principal=f"User:{user}"))
    assert deliver(librdkafka_options(secured, user, SHA512), topic) == [None]
