"""TLS, SASL and ACLs. The ssl and sasl keys also take a `listener.name.<name>.` prefix."""

from typing import Annotated

from broker.config.declaration import Is
from broker.config.kinds import (
    HOUR_MS,
    KIB,
    Boolean,
    Choice,
    Int,
    ListOf,
    Long,
    Pattern,
    Secret,
    Text,
    Verbatim,
)
from broker.config.listeners import PROTOCOLS

STORE_TYPES = ("PEM", "PKCS12", "JKS")
STORE_TYPE_DOC = "Not needed: the content tells PEM from PKCS12. JKS files are refused."
AUTHORIZERS = (
    "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "kafka.security.authorizer.AclAuthorizer",
    "kafka.security.auth.SimpleAclAuthorizer",
)
TLS_VERSIONS = ("TLSv1.2", "TLSv1.3")
OLD_TLS_VERSIONS = ("TLSv1.1", "TLSv1", "SSLv3", "SSLv2Hello")


class SecuritySettings:
    ssl_keystore_type: Annotated[str, Is(Choice(*STORE_TYPES), STORE_TYPE_DOC)] = "JKS"
    ssl_keystore_location: Annotated[
        str | None, Is(Text("a path"), "The file with the broker's key and certificates.")
    ] = None
    ssl_keystore_password: Annotated[str | None, Is(Secret(), "The key store's password.")] = None
    ssl_keystore_key: Annotated[
        str | None, Is(Secret(), "The private key as PEM text, in place of a file.")
    ] = None
    ssl_keystore_certificate_chain: Annotated[
        str | None, Is(Secret(), "The certificates as PEM text, in place of a file.")
    ] = None
    ssl_key_password: Annotated[str | None, Is(Secret(), "The private key's password.")] = None
    ssl_truststore_type: Annotated[str, Is(Choice(*STORE_TYPES), STORE_TYPE_DOC)] = "JKS"
    ssl_truststore_location: Annotated[
        str | None, Is(Text("a path"), "The file with the certificates that vouch for clients.")
    ] = None
    ssl_truststore_password: Annotated[str | None, Is(Secret(), "The trust store's password.")] = (
        None
    )
    ssl_truststore_certificates: Annotated[
        str | None, Is(Secret(), "The trusted certificates as PEM text, in place of a file.")
    ] = None
    ssl_client_auth: Annotated[
        str, Is(Choice("none", "requested", "required"), "Whether clients must show a certificate.")
    ] = "none"
    ssl_enabled_protocols: Annotated[
        tuple[str, ...],
        Is(
            ListOf(Choice(*TLS_VERSIONS, *OLD_TLS_VERSIONS)),
            "The TLS versions on offer. Those before 1.2 are left out, with a warning.",
        ),
    ] = TLS_VERSIONS
    ssl_principal_mapping_rules: Annotated[
        str, Is(Verbatim(), "How a certificate's subject becomes a user name.")
    ] = "DEFAULT"

    ssl_endpoint_identification_algorithm: Annotated[
        str,
        Is(
            Pattern("(?i:https)?", "https, or empty"),
            "Empty: other brokers' host names are not checked.",
        ),
    ] = "https"

    connection_failed_authentication_delay_ms: Annotated[
        int, Is(Int(0), "How long the answer to a failed login is held back.")
    ] = 100
    sasl_enabled_mechanisms: Annotated[
        tuple[str, ...], Is(ListOf(Text("a mechanism")), "The SASL mechanisms on offer.")
    ] = ("GSSAPI",)
    sasl_jaas_config: Annotated[
        str | None, Is(Secret(), "A login module with its users, as Kafka takes it.")
    ] = None
    cordwood_jaas_file: Annotated[
        str | None, Is(Text("a path"), "A JAAS file with a KafkaServer section.")
    ] = None
    sasl_server_max_receive_size: Annotated[
        int, Is(Int(1), "The largest request before a client is authenticated.")
    ] = 512 * KIB
    connections_max_reauth_ms: Annotated[
        int, Is(Long(0), "How soon a client must log in again; 0 leaves that to its token.")
    ] = 0

    sasl_oauthbearer_jwks_endpoint_url: Annotated[
        str | None, Is(Text("a URL"), "Where the keys that sign OAuth tokens are.")
    ] = None
    sasl_oauthbearer_jwks_endpoint_refresh_ms: Annotated[
        int, Is(Long(0), "How often those keys are fetched again.")
    ] = HOUR_MS
    sasl_oauthbearer_expected_audience: Annotated[
        tuple[str, ...], Is(ListOf(Text("an audience")), "A token must be for one of these.")
    ] = ()
    sasl_oauthbearer_expected_issuer: Annotated[
        str | None, Is(Text(), "The issuer that a token must name.")
    ] = None
    sasl_oauthbearer_sub_claim_name: Annotated[
        str, Is(Text("a claim"), "The claim that names the user.")
    ] = "sub"
    sasl_oauthbearer_clock_skew_seconds: Annotated[
        int, Is(Int(0), "How far the issuer's clock may be from the broker's.")
    ] = 30

    authorizer_class_name: Annotated[str | None, Is(Choice(*AUTHORIZERS), "Turns ACLs on.")] = None
    super_users: Annotated[
        str, Is(Verbatim("principals with semicolons"), "Principals that ACLs do not bind.")
    ] = ""
    allow_everyone_if_no_acl_found: Annotated[
        bool, Is(Boolean(), "Whether a resource with no ACL is open to all.")
    ] = False

    inter_broker_listener_name: Annotated[
        str | None, Is(Text("a name"), "The listener on which brokers reach each other.")
    ] = None
    security_inter_broker_protocol: Annotated[
        str, Is(Choice(*PROTOCOLS), "Names that listener, if inter.broker.listener.name does not.")
    ] = "PLAINTEXT"
    sasl_mechanism_inter_broker_protocol: Annotated[
        str, Is(Text("a mechanism"), "The mechanism with which brokers log in to each other.")
    ] = "GSSAPI"
