"""Turns flags and a `--command-config` file into the brokers to ask, and how to log in."""

import ssl
from functools import partial
from pathlib import Path
from urllib.parse import unquote, urlsplit

from msgspec import Struct

from broker.cli.output import Exit, Failure
from broker.client.client import Security
from broker.config.given import Given
from broker.config.kinds import Text
from broker.config.listeners import PROTOCOLS
from broker.config.properties import read_properties, read_text
from broker.runtime.errors import StartupError
from broker.security.credentials import MECHANISMS, Credentials, TokenCredentials


class Flags(Struct):
    bootstrap_server: str | None
    command_config: Path | None
    tls: bool
    ca_file: Path | None
    cert_file: Path | None
    key_file: Path | None
    sasl_username: str | None
    sasl_password: str | None
    sasl_mechanism: str | None
    sasl_token: str | None
    sasl_token_file: Path | None


class _Properties:
    """A client's settings, in the shape in which the loaders of key stores take a listener's."""

    def __init__(self, path: Path | None) -> None:
        self._given = {each.key.lower(): each for each in read_properties(path)} if path else {}

    def set(self, key: str, value: object, flag: str) -> None:
        if value:
            self._given[key] = Given(key, str(value), flag)

    def text(self, key: str, default: str = "") -> str:
        if key not in self._given:
            return default
        text = self._given[key].text
        return text.strip() if key.endswith(("password", ".config")) else Text().tidy(text)

    def refusal(self, key: str, problem: str) -> StartupError:
        origin = f"{self._given[key].origin}: " if key in self._given else ""
        return StartupError(f"{origin}{key} {problem}")


def client_settings(flags: Flags, default_bootstrap: str) -> tuple[str, Security]:
    """The brokers to start from, and how to log in to them. A flag wins over the file."""
    try:
        properties = _Properties(flags.command_config)
        protocol = properties.text("security.protocol", "PLAINTEXT").upper()
        if protocol not in PROTOCOLS:
            raise properties.refusal("security.protocol", f"is none of {', '.join(PROTOCOLS)}")
        tls_flags = flags.tls, flags.ca_file, flags.cert_file, flags.key_file
        has_tls = protocol.endswith("SSL") or any(tls_flags)
        logins = flags.sasl_username, flags.sasl_mechanism, flags.sasl_token, flags.sasl_token_file
        has_sasl = protocol.startswith("SASL") or any(logins)
        security = Security(
            _tls(flags, properties) if has_tls else None,
            _credentials(flags, properties) if has_sasl else None,
        )
    except StartupError as error:
        raise Failure(str(error), Exit.USAGE) from None
    bootstrap = flags.bootstrap_server or properties.text("bootstrap.servers")
    return bootstrap or default_bootstrap, security


def _tls(flags: Flags, properties: _Properties) -> ssl.SSLContext:
    from broker.security import stores

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = bool(properties.text("ssl.endpoint.identification.algorithm", "https"))
    properties.set("ssl.truststore.location", flags.ca_file, "--ca-file")
    if not stores.load_trust(context, properties):
        context.load_default_certs()
    if not flags.key_file:
        properties.set("ssl.keystore.location", flags.cert_file, "--cert-file")
        stores.load_identity(context, properties)
    elif not flags.cert_file:
        raise StartupError("--key-file needs --cert-file.")
    else:
        try:
            context.load_cert_chain(
                flags.cert_file, flags.key_file, lambda: properties.text("ssl.key.password")
            )
        except OSError as error:
            cause = stores.reason_of(error)
            raise StartupError(f"Cannot use --cert-file with --key-file: {cause}") from None
    return context


def _credentials(flags: Flags, properties: _Properties) -> Credentials | TokenCredentials:
    properties.set("sasl.mechanism", flags.sasl_mechanism, "--sasl-mechanism")
    has_token = (flags.sasl_token or flags.sasl_token_file) and not flags.sasl_username
    default = TokenCredentials.mechanism if has_token else "PLAIN"
    mechanism = properties.text("sasl.mechanism", default).upper()
    if mechanism == TokenCredentials.mechanism:
        return _token_credentials(flags, properties)
    if mechanism not in MECHANISMS:
        raise properties.refusal("sasl.mechanism", f"is none of {', '.join(MECHANISMS)}")
    options = {name: properties.text(f"sasl.{name}") for name in ("username", "password")}
    if text := properties.text("sasl.jaas.config"):
        from broker.security import jaas

        try:
            options |= jaas.parse(text)[1]
        except ValueError as error:
            raise properties.refusal("sasl.jaas.config", str(error)) from None
    user = flags.sasl_username or options["username"]
    password = flags.sasl_password or options["password"]
    if not (user and password):
        raise StartupError("SASL needs --sasl-username and --sasl-password, or sasl.jaas.config.")
    return Credentials(mechanism, user, password)


def _token_credentials(flags: Flags, properties: _Properties) -> TokenCredentials:
    if flags.sasl_token and not flags.sasl_token_file:
        return TokenCredentials(flags.sasl_token.strip)
    url = properties.text("sasl.oauthbearer.token.endpoint.url")
    if not (flags.sasl_token_file or url.startswith("file:")):
        raise StartupError("OAUTHBEARER needs --sasl-token or --sasl-token-file.")
    path = flags.sasl_token_file or Path(unquote(urlsplit(url).path))
    if path.is_file():
        return TokenCredentials(partial(_token_in, path))
    return TokenCredentials(_token_in(path).strip)  # a pipe can be read only once


def _token_in(path: Path) -> str:
    try:
        return read_text(path).strip()
    except StartupError as error:
        raise Failure(str(error), Exit.USAGE) from None
