"""What the start scripts of Apache's, Confluent's and Bitnami's images add to Kafka's settings.

They look for mounted files in fixed places, and turn variables of their own into TLS and SASL
settings. Whatever is set under Kafka's own key wins over what is worked out here.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from broker.config.given import Given
from broker.config.listeners import Endpoint
from broker.config.properties import read_text
from broker.runtime.errors import StartupError

ROOT = Path("/")
JAAS_FILE = "cordwood.jaas.file"

_SECRETS = "etc/kafka/secrets"
_APACHE_CONFIG = "mnt/shared/config"
_BITNAMI_CONFIG = ("bitnami/kafka/config", "opt/bitnami/kafka/config")
_BITNAMI_MECHANISMS = "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512"
_MODULES = "org.apache.kafka.common.security"

# The images' own variables, spelt as keys.
_KEYS = re.compile(
    r"ssl\.(keystore|truststore)\.(filename|credentials)|ssl\.key\.credentials"
    r"|tls\.(type|truststore\.file|(.+\.)?client\.auth)"
    r"|(client\.(users|passwords)|(inter\.)?broker\.(user|password)|certificate\.password)(\.file)?"
)


def is_image_key(key: str) -> bool:
    return bool(_KEYS.fullmatch(key))


def mounted_settings_file() -> Path | None:
    return _first_file("server.properties", [_APACHE_CONFIG, *_BITNAMI_CONFIG])


def jaas_file(java_options: str) -> Iterator[Given]:
    option = r"""-Djava\.security\.auth\.login\.config==?["']?(?:file:(?://)?)?([^\s"']+)"""
    named = re.findall(option, java_options)
    # Bitnami's script writes this file from its variables, unless one is mounted.
    if named and not named[-1].endswith(f"/{_BITNAMI_CONFIG[1]}/kafka_jaas.conf"):
        yield Given(JAAS_FILE, named[-1], "KAFKA_OPTS")
    elif mounted := _first_file("kafka_jaas.conf", _BITNAMI_CONFIG):
        yield Given(JAAS_FILE, str(mounted), str(mounted))


class ImageVariables:
    """Files are read only for a protocol that some listener has. Methods raise StartupError."""

    def __init__(self, given: Mapping[str, Given], endpoints: Sequence[Endpoint]) -> None:
        """`given` has every security setting by its key, Kafka's own too."""
        self._given = {key: each for key, each in given.items() if each.text.strip()}
        self._tls = [each.name.lower() for each in endpoints if each.has_tls]
        self._sasl = [each.name.lower() for each in endpoints if each.has_sasl]

    def tls_settings(self) -> Iterator[Given]:
        if not self._tls:
            return
        for each in (*self._bitnami_stores(), *self._secrets_folder()):
            store = ".".join(each.key.split(".")[:2])
            places = (f"{store}.location", f"{store}.key", f"{store}.certificates")
            if each.key.endswith("password") or not any(key in self._given for key in places):
                yield each
        for key, each in self._given.items():
            if match := re.fullmatch(r"tls\.(.+\.)?client\.auth", key):
                prefix = f"listener.name.{match[1]}" if match[1] else ""
                yield Given(f"{prefix}ssl.client.auth", each.text, each.origin)

    def sasl_settings(self, between_brokers: str, has_jaas_file: bool) -> Iterator[Given]:
        if not self._sasl:
            return
        clients, broker = self._client_users(), self._broker_user()
        if clients or broker or _first_file("kafka_jaas.conf", _BITNAMI_CONFIG):
            yield Given("sasl.enabled.mechanisms", _BITNAMI_MECHANISMS, "Bitnami's default")
        if has_jaas_file or not (clients or broker):
            return
        for listener in self._sasl:
            own = broker if listener == between_brokers.lower() else {}
            login = [pair for user in own for pair in (("username", user), ("password", own[user]))]
            users = [(f"user_{user}", password) for user, password in (clients | own).items()]
            for mechanism in _BITNAMI_MECHANISMS.lower().split(","):
                if mechanism == "plain":
                    text = _login_module("plain.PlainLoginModule", login + users)
                else:
                    text = _login_module("scram.ScramLoginModule", [])
                    if mechanism == self._text("sasl.mechanism.inter.broker.protocol").lower():
                        text = _login_module("scram.ScramLoginModule", login)
                key = f"listener.name.{listener}.{mechanism}.sasl.jaas.config"
                yield Given(key, text, "KAFKA_CLIENT_USERS")

    def scram_users(self) -> dict[str, str]:
        """Passwords by user."""
        return self._client_users() if self._sasl else {}

    def _secrets_folder(self) -> Iterator[Given]:
        for name in ("ssl.keystore", "ssl.truststore", "ssl.key"):
            if file := self._given.get(f"{name}.filename"):
                yield Given(f"{name}.location", str(ROOT / _SECRETS / file.text), file.origin)
            if file := self._given.get(f"{name}.credentials"):
                path = ROOT / _SECRETS / file.text
                # The images do not open the trust store unless they ask clients for certificates.
                if name != "ssl.truststore" or os.path.exists(path):
                    yield Given(f"{name}.password", _read(path, file.origin), file.origin)

    def _bitnami_stores(self) -> Iterator[Given]:
        if password := self._secret("certificate.password"):
            for name in ("ssl.keystore", "ssl.truststore", "ssl.key"):
                yield Given(f"{name}.password", password, "KAFKA_CERTIFICATE_PASSWORD")
        kind = "pem" if self._text("tls.type").lower() == "pem" else "jks"
        if not (store := _first_file(f"certs/kafka.keystore.{kind}", _BITNAMI_CONFIG)):
            return
        origin = str(store)
        if kind == "pem":
            yield Given("ssl.keystore.certificate.chain", _read(store, origin), origin)
            yield Given("ssl.keystore.key", _read(store.with_suffix(".key"), origin), origin)
        else:
            yield Given("ssl.keystore.location", origin, origin)
        usual = _first_file(f"certs/kafka.truststore.{kind}", _BITNAMI_CONFIG)
        if trusted := self._text("tls.truststore.file") or usual:
            yield Given("ssl.truststore.location", str(trusted), origin)
        if not _first_file("server.properties", _BITNAMI_CONFIG):
            yield Given("ssl.client.auth", "required", "Bitnami's default")

    def _client_users(self) -> dict[str, str]:
        users, passwords = (
            re.findall(
                r"[^,;\s]+", self._secret(f"client.{name}s") or self._secret(f"broker.{name}")
            )
            for name in ("user", "password")
        )
        if len(users) != len(passwords):
            counts = f"has {len(passwords)}, and KAFKA_CLIENT_USERS has {len(users)}"
            raise StartupError(f"KAFKA_CLIENT_PASSWORDS: needs one for each user, but {counts}")
        return dict(zip(users, passwords, strict=True))

    def _broker_user(self) -> dict[str, str]:
        user, password = self._secret("inter.broker.user"), self._secret("inter.broker.password")
        return {user: password} if user and password else {}

    def _secret(self, key: str) -> str:
        file = self._given.get(f"{key}.file")
        return _read(Path(file.text), file.origin) if file else self._text(key)

    def _text(self, key: str) -> str:
        return self._given[key].text.strip() if key in self._given else ""


def _login_module(name: str, options: Iterable[tuple[str, str]]) -> str:
    def quoted(text: str) -> str:
        return '"' + re.sub(r'["\\]', r"\\\g<0>", text) + '"'

    pairs = "".join(f" {quoted(key)}={quoted(value)}" for key, value in options)
    return f"{_MODULES}.{name} required{pairs};"


def _first_file(name: str, folders: Iterable[str]) -> Path | None:
    return next(filter(os.path.isfile, (ROOT / folder / name for folder in folders)), None)


def _read(path: Path, origin: str) -> str:
    try:
        return read_text(path).strip()
    except StartupError as error:
        raise StartupError(f"{origin}: {error}") from None
