"""A broker with one listener of each kind and an authorizer, and ways to get in."""

import hashlib
from contextlib import ExitStack
from functools import cache

from msgspec.structs import astuple

from broker.security.access import CLUSTER_NAME, Resource
from broker.security.plain import PlainLogin
from broker.security.scram import ScramLogin
from harness import certificates
from harness.client import Client, succeeded, unique_name
from harness.processes import free_port
from harness.waiting import wait_until
from protocol.errors import ErrorCode
from protocol.messages.alter_user_scram_credentials import (
    AlterUserScramCredentialsRequest,
    ScramCredentialUpsertion,
)
from protocol.messages.create_acls import AclCreation, CreateAclsRequest
from protocol.messages.describe_acls import DescribeAclsRequest
from protocol.messages.describe_user_scram_credentials import (
    DescribeUserScramCredentialsRequest,
    UserName,
)
from protocol.messages.sasl_authenticate import SaslAuthenticateRequest
from protocol.messages.sasl_handshake import SaslHandshakeRequest

AUTHORIZER = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
PLAIN_MODULE = "org.apache.kafka.common.security.plain.PlainLoginModule required"
SCRAM_MODULE = "org.apache.kafka.common.security.scram.ScramLoginModule required"
PLAIN, SHA256, SHA512 = MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
PASSWORD = "user-s3cret"
ANY, MATCH, LITERAL, PREFIXED = 1, 2, 3, 4
DENY, ALLOW = 2, 3
PROTOCOLS = {"SASL": "SASL_PLAINTEXT", "TLS": "SSL", "MUTUAL": "SSL", "BOTH": "SASL_SSL"}
MAPPING_RULES = r"RULE:^CN=(.*?),OU=Services.*$/$1/L, RULE:^CN=(\w+),O=(\w+)$/$1@$2/"


def acl(user, operation, resource, name=None, *, pattern=LITERAL, host="*", permission=ALLOW):
    name = CLUSTER_NAME if name is None and resource == Resource.CLUSTER else name
    return AclCreation(resource, name, pattern, f"User:{user}", host, operation, permission)


def find_acls(client, resource=ANY, name=None, pattern=ANY, principal=None, host=None, **fields):
    fields = {"operation": ANY, "permission_type": ANY} | fields
    request = DescribeAclsRequest(resource, name, pattern, principal, host, **fields)
    return {
        (each.resource_type, each.resource_name, each.pattern_type, *astuple(entry))
        for each in succeeded(client.call(request)).resources
        for entry in each.acls
    }


@cache
def _salted(mechanism, password, iterations):
    return hashlib.pbkdf2_hmac(f"sha{mechanism[-3:]}", password.encode(), b"salt", iterations)


def upsertion(user, mechanism=SHA256, password=PASSWORD, iterations=4096):
    salted = _salted(mechanism, password, iterations)
    return ScramCredentialUpsertion(user, MECHANISMS.index(mechanism), iterations, b"salt", salted)


def describe_users(client, *names):
    request = DescribeUserScramCredentialsRequest([UserName(name) for name in names] or None)
    return {each.user: each for each in succeeded(client.call(request)).results}


def login_for(mechanism, user, password=PASSWORD):
    if mechanism == PLAIN:
        return PlainLogin(user, password)
    return ScramLogin(mechanism, user, password)


def try_log_in(client, login):
    """The broker's last answer."""
    succeeded(client.call(SaslHandshakeRequest(login.mechanism), 1))
    reply = client.call(SaslAuthenticateRequest(login.step(b"")))
    while not reply.error_code and (token := login.step(reply.auth_bytes)) is not None:
        reply = client.call(SaslAuthenticateRequest(token))
    return reply


def may_describe(client, topic):
    return client.metadata([topic]).topics[0].error_code != ErrorCode.TOPIC_AUTHORIZATION_FAILED


class Secured(ExitStack):
    """`admin` and whoever is anonymous are super users. `alice` starts with no rights."""

    def __init__(self, start, folder, settings=None):
        super().__init__()
        self.authority = certificates.Identity(folder, "CN=Test authority")
        self.ports = {name: free_port() for name in PROTOCOLS}
        self.broker = broker = start(self._settings() | (settings or {}), started=False)
        broker.settings["listeners"] += "".join(
            f",{name}://{self.address(name)}" for name in PROTOCOLS
        )
        self.admin = broker.start().connect()

    def address(self, listener):
        return f"{self.broker.host}:{self.ports[listener]}"

    def connect(self, listener="SASL", certificate=None, context=None):
        client = self.enter_context(Client(self.broker.host, self.ports[listener]))
        if PROTOCOLS[listener].endswith("SSL"):
            context = context or self.authority.client_context(certificate)
            client.socket = context.wrap_socket(client.socket, server_hostname=self.broker.host)
        return client

    def log_in(self, user, mechanism=PLAIN):
        client = self.connect()
        succeeded(try_log_in(client, login_for(mechanism, user)))
        return client

    def new_user(self, mechanism=SHA256, name=None):
        return self.new_client(mechanism, name)[0]

    def new_client(self, mechanism=SHA256, name=None):
        """A new user's name, and a connection on which it has logged in."""
        name = name or unique_name("user")
        request = AlterUserScramCredentialsRequest(upsertions=[upsertion(name, mechanism)])
        succeeded(self.admin.call(request).results[0])

        def logged_in():
            client = self.connect()
            return not try_log_in(client, login_for(mechanism, name)).error_code and client

        return name, wait_until(logged_in, "the user to exist")

    def grant(self, *acls):
        """Kafka applies ACLs a moment after it answers."""
        for result in self.admin.call(CreateAclsRequest(list(acls))).results:
            succeeded(result)
        for principal in {each.principal for each in acls}:
            own = {astuple(each) for each in acls if each.principal == principal}
            wait_until(lambda: own <= find_acls(self.admin, principal=principal), "ACLs")  # noqa: B023

    def _settings(self):
        own = self.authority.issue("CN=Intermediate", authority=True).issue("CN=broker")
        protocols = PROTOCOLS | {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT"}
        settings = {
            "listener.security.protocol.map": ",".join(map(":".join, protocols.items())),
            "authorizer.class.name": AUTHORIZER,
            "super.users": "User:ANONYMOUS; User:admin",
            "connection.failed.authentication.delay.ms": 1,
            "sasl.enabled.mechanisms": ",".join(MECHANISMS),
            "ssl.keystore.type": "PEM",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.authority.chain_file,
            "ssl.client.auth": "required",
            "listener.name.tls.ssl.client.auth": "requested",
            "listener.name.tls.ssl.keystore.location": own.pem_file(),
            "listener.name.mutual.ssl.keystore.type": "PKCS12",
            "listener.name.mutual.ssl.keystore.location": own.pkcs12_file(),
            "listener.name.mutual.ssl.keystore.password": certificates.PASSWORD,
            "listener.name.mutual.ssl.principal.mapping.rules": MAPPING_RULES,
            "listener.name.mutual.ssl.enabled.protocols": "TLSv1.3",
            "listener.name.both.ssl.keystore.key": own.key_text().replace("\n", " "),
            "listener.name.both.ssl.keystore.certificate.chain": own.chain_text,
        }
        users = f'user_admin="{PASSWORD}" user_alice="{PASSWORD}"'
        for listener in ("sasl", "both"):
            for mechanism in MECHANISMS:
                module = f"{PLAIN_MODULE} {users};" if mechanism == PLAIN else f"{SCRAM_MODULE};"
                settings[f"listener.name.{listener}.{mechanism.lower()}.sasl.jaas.config"] = module
        return settings
