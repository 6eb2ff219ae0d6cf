"""`cordwood health`. A container runs it every few seconds, so it imports little."""

import os
import socket
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import click

from broker.config.environment import read_sources
from broker.config.kinds import ListOf, Text
from broker.config.listeners import Conflict, Listeners, endpoints_of, split_address
from broker.runtime.errors import StartupError

TIMEOUT_SECONDS = 2
DEFAULTS = {
    "listeners": "PLAINTEXT://localhost:9092",
    "listener.security.protocol.map": "",
    "controller.listener.names": "",
    "cordwood.admin.listener": "127.0.0.1:9644",
    "cordwood.admin.ssl.keystore.location": "",
}

_CORRELATION_ID = b"well"
# Version 0 of ApiVersions, which a listener answers before any login.
_API_VERSIONS = struct.pack(">ihh4sh6s", 16, 18, 0, _CORRELATION_ID, 6, b"health")

Probe = Callable[[socket.socket], bool]


@click.command("health")
@click.argument("file", required=False, envvar="CORDWOOD_CONFIG", type=click.Path(path_type=Path))
@click.option(
    "--from-env", is_flag=True, envvar="CORDWOOD_FROM_ENV", help="Also read KAFKA_* variables."
)
@click.option(
    "--bootstrap-server", "-b", metavar="HOST:PORT", help="Ask this listener, which has no TLS."
)
@click.option("--admin", metavar="URL", help="Ask this HTTP API.")
@click.option("--strict", is_flag=True, help="Also fail if it is unwell, and say why.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
def command(
    file: Path | None,
    from_env: bool,
    bootstrap_server: str | None,
    admin: str | None,
    strict: bool,
    as_json: bool,
) -> None:
    """Exit with 0 if the broker answers, and with 1 if it does not.

    It finds the broker from the same FILE and variables as `cordwood serve`, or else from
    CORDWOOD_ADMIN or CORDWOOD_BOOTSTRAP, and needs no credentials. --strict asks the HTTP API,
    which gives details only to those who may use it: if it has a token, put that in
    CORDWOOD_ADMIN_TOKEN.

    \b
    Example:
      cordwood health config/server.properties
    """
    try:
        if strict and bootstrap_server:
            raise ValueError("--strict asks the HTTP API, so name that with --admin")
        if not (bootstrap_server or admin or file or from_env):  # then as the other commands do
            admin = os.environ.get("CORDWOOD_ADMIN")
            if not (admin or strict):
                bootstrap_server = os.environ.get("CORDWOOD_BOOTSTRAP", "").partition(",")[0]
        if bootstrap_server or admin:
            named = (bootstrap_server or admin or "").rpartition("://")[2].rstrip("/")
            if not (address := split_address(named)):
                raise ValueError(f"{named!r} is not of the form host:port")
            probe = _speaks_kafka if bootstrap_server else _is_well if strict else _says_ok
            has_tls = not bootstrap_server and (admin or "").lower().startswith("https:")
            problem = _problem([(_over_tls(probe) if has_tls else probe, *address)])
        elif strict:
            settings = _settings(file, from_env)
            address = split_address(settings["cordwood.admin.listener"])
            if not (address and address[1]):
                raise ValueError("--strict needs the HTTP API; name it with --admin")
            problem = _problem([(_for_admin_port(_is_well, settings), *address)])
        else:
            problem = _problem(list(_probes(_settings(file, from_env), from_env)))
    except (StartupError, Conflict, ValueError) as error:
        problem = str(error).encode("ascii", "backslashreplace").decode()
    if as_json:
        import json

        click.echo(json.dumps({"healthy": problem is None, "problem": problem}))
    else:
        click.echo(f"unhealthy: {problem}" if problem else "healthy", err=bool(problem))
    if problem:
        raise click.exceptions.Exit(1)  # Docker reserves 2, and knows no other


def _settings(file: Path | None, from_env: bool) -> dict[str, str]:
    """The few that matter here, merged as `loading.load` does, which costs ten times as much."""
    given = read_sources(file, os.environ if from_env else {})
    texts = {each.key.lower(): each.text for each in given}
    return {key: Text().tidy(texts.get(key, default)) for key, default in DEFAULTS.items()}


def _probes(settings: dict[str, str], from_env: bool) -> Iterator[tuple[Probe, str, int]]:
    listeners, names = ListOf(Listeners()), ListOf(Text())
    try:
        listed = listeners.parse(listeners.tidy(settings["listeners"]))
    except ValueError as error:
        raise ValueError(f"listeners {error}") from None
    controllers = names.parse(names.tidy(settings["controller.listener.names"]))
    endpoints = endpoints_of(listed, (), settings["listener.security.protocol.map"], controllers)
    plain = [each for each in endpoints if each.port and not each.protocol.endswith("SSL")]
    for each in plain[:1]:
        yield _speaks_kafka, each.host, each.port
    # A container's listeners may have been moved with --override, which cannot be seen from here.
    admin = split_address(settings["cordwood.admin.listener"])
    if admin and admin[1] and (from_env or not plain):
        yield _for_admin_port(_says_ok, settings), *admin
    elif not plain:
        yield from ((_speaks_tls, each.host, each.port) for each in endpoints[:1] if each.port)


def _for_admin_port(probe: Probe, settings: dict[str, str]) -> Probe:
    return _over_tls(probe) if settings["cordwood.admin.ssl.keystore.location"] else probe


def _problem(probes: list[tuple[Probe, str, int]]) -> str | None:
    """A later probe is tried only where nothing listens for an earlier one."""
    problems = []
    for probe, host, port in probes:
        host = {"": "localhost", "0.0.0.0": "127.0.0.1", "::": "localhost"}.get(host, host)
        try:
            with socket.create_connection((host, port), TIMEOUT_SECONDS) as connection:
                return None if probe(connection) else f"{host}:{port} does not answer as a broker"
        except ConnectionRefusedError:
            problems.append(f"nothing listens on {host}:{port}")
        except OSError as error:
            return f"{host}:{port}: {error.strerror or error}"
    return ", and ".join(problems) or "every port is 0; name one with --bootstrap-server"


def _speaks_kafka(connection: socket.socket) -> bool:
    connection.sendall(_API_VERSIONS)
    with connection.makefile("rb") as replies:
        start = replies.read(10)
        if sound := start[4:] == _CORRELATION_ID + b"\0\0":
            replies.read(min(int.from_bytes(start[:4]), 1 << 16) - 6)
    return sound


def _says_ok(connection: socket.socket) -> bool:
    connection.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")
    with connection.makefile("rb") as replies:
        return replies.read(4096).startswith(b"HTTP/1.1 200 ")


def _is_well(connection: socket.socket) -> bool:
    """Raises ValueError, with the broker's reasons, if it is not."""
    token = "".join(os.environ.get("CORDWOOD_ADMIN_TOKEN", "").strip().splitlines())
    if hasattr(connection, "cipher") and connection.getpeername()[0] != connection.getsockname()[0]:
        token = ""  # nobody has checked whose certificate that is, and it is not this machine
    head = f"Host: localhost\r\nAuthorization: Bearer {token}\r\nConnection: close"
    connection.sendall(os.fsencode(f"GET /readyz HTTP/1.1\r\n{head}\r\n\r\n"))
    with connection.makefile("rb") as replies:
        status, _, body = replies.read(1 << 24).partition(b"\r\n\r\n")
    if status.startswith(b"HTTP/1.1 503 "):
        raise ValueError(body.decode(errors="replace").strip())
    return status.startswith(b"HTTP/1.1 200 ")


def _with_tls(connection: socket.socket) -> socket.socket:
    """Any certificate will do, so that an expired one does not hide what the broker says."""
    import ssl

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context.wrap_socket(connection)


def _over_tls(probe: Probe) -> Probe:
    def secured_probe(connection: socket.socket) -> bool:
        with _with_tls(connection) as secured:
            return probe(secured)

    return secured_probe


def _speaks_tls(connection: socket.socket) -> bool:
    import ssl

    try:
        with _with_tls(connection) as secured:
            # With TLS 1.3, a demand for a certificate comes after the handshake.
            with suppress(ssl.SSLError, ConnectionError):
                _speaks_kafka(secured)
            return True
    except ssl.SSLError as error:
        return "ALERT" in (error.reason or "")
