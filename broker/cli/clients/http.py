"""The commands' client of the HTTP API."""

import functools
import json
import ssl
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from http.client import BadStatusLine, HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from pathlib import Path
from typing import Any, TextIO
from urllib.parse import quote, unquote, urlsplit

import click

from broker.cli.output import Exit, Failure, not_found

DEFAULT_URL = "http://127.0.0.1:9644"
CONNECT_SECONDS = 10
SILENCE_SECONDS = 600  # explaining a key reads the whole topic
FAULTS = (OSError, HTTPException, ValueError, KeyError, TypeError)  # of a call, or of its answer


class Admin:
    def __init__(self, url: str, token: str | None, ca_file: Path | None = None) -> None:
        self._ca_file = ca_file
        self.url = url if "://" in url else f"http://{url}"
        self._headers = {"Authorization": f"Bearer {token}".encode()} if token else {}

    def get(self, path: str) -> Any:
        with self.exchange(path, None, "application/json", "GET") as response:
            return json.load(response)

    def post(self, path: str, body: object) -> Any:
        with self.exchange(path, body, "application/json") as response:
            return json.load(response)

    def carry_out(self, path: str, body: object, progress: Callable[[int, int], None]) -> Any:
        """The report of a long command."""
        with self.exchange(path, body, "application/x-ndjson") as response:
            for line in map(json.loads, response):
                if "error" in line:
                    raise Failure(line["error"]["message"])
                if "report" in line:
                    return line["report"]
                progress(line["progress"]["done"], line["progress"]["total"])
        raise Failure(f"The broker at {self.url} stopped before it had finished.", Exit.UNREACHABLE)

    @contextmanager
    def exchange(
        self, path: str, body: object, accept: str, method: str = "POST"
    ) -> Iterator[HTTPResponse]:
        headers = {"Accept": accept, "Content-Type": "application/json", **self._headers}
        try:
            connection, prefix = self._connection()
            with closing(connection):
                connection.connect()
                connection.sock.settimeout(SILENCE_SECONDS)
                text = None if method == "GET" else json.dumps(body)
                connection.request(method, f"{prefix}/api/v1{path}", text, headers)  # type: ignore[arg-type]
                response = connection.getresponse()
                if response.status == 404 and path.startswith("/topics/"):
                    self._require_topic(unquote(path.split("/")[2]))
                if response.status >= 300:
                    raise _refusal(response)
                yield response
        except FAULTS as error:
            raise unreachable(
                error, f"cordwood at {self.url}", "--admin", "--admin-ca-file"
            ) from None

    def _require_topic(self, name: str) -> None:
        if name not in (names := [each["name"] for each in self.get("/topics")["topics"]]):
            raise not_found("topic", name, names, "`cordwood topics list` shows them all.")

    def _connection(self) -> tuple[HTTPConnection, str]:
        try:
            parts = urlsplit(self.url)
            kinds: dict[str, Callable[..., HTTPConnection]]
            kinds = {"http": HTTPConnection, "https": self._secure}
            return kinds[parts.scheme](parts.netloc, timeout=CONNECT_SECONDS), parts.path.rstrip(
                "/"
            )
        except (ValueError, KeyError, HTTPException):
            raise Failure(f"--admin takes a URL such as {DEFAULT_URL}.", Exit.USAGE) from None

    def _secure(self, address: str, timeout: float) -> HTTPConnection:
        return HTTPSConnection(address, timeout=timeout, context=trusting(self._ca_file))


def trusting(ca_file: Path | str | None) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=ca_file)
    except OSError:
        raise Failure(f"{ca_file} holds no PEM certificate.", Exit.USAGE) from None
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # as lenient as for Kafka listeners
    return context


def unreachable(error: Exception, what: str, url_flag: str, ca_flag: str) -> Failure:
    """`error` is one of the `FAULTS`."""
    if isinstance(error, ssl.SSLCertVerificationError):
        message = f"Cannot trust {what}: {error.verify_message}. {ca_flag} says whom to trust."
        return Failure(message, Exit.DENIED)
    cause, hint = "what answers is not its HTTP API", ""
    if isinstance(error, ssl.SSLError) and "ALERT" in (error.reason or ""):
        return Failure(
            f"Cannot use {what}: it wants a client certificate that it trusts.", Exit.DENIED
        )
    if isinstance(error, ssl.SSLError | ConnectionResetError | BadStatusLine):
        hint = " It starts with https:// if the port has TLS, and with http:// if not."
    elif isinstance(error, OSError):
        cause = error.strerror or str(error)
    return Failure(f"Cannot reach {what}: {cause}. Is {url_flag} right?{hint}", Exit.UNREACHABLE)


def _refusal(response: HTTPResponse) -> Failure:
    message = json.load(response)["error"]["message"]
    if response.status == 401:
        return Failure(f"{message} Give it with --token-file or --token.", Exit.DENIED)
    return Failure(message, Exit.DENIED if response.status == 403 else Exit.REFUSED)


def topic_path(topic: str, action: str) -> str:
    if topic in ("", ".", ".."):
        raise Failure(f"There is no topic {topic!r}.")
    return f"/topics/{quote(topic, safe='', errors='replace')}/{action}"


def admin_options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives the command an `Admin`, as `admin`."""

    @click.option(
        "--admin",
        "url",
        default=DEFAULT_URL,
        envvar="CORDWOOD_ADMIN",
        metavar="URL",
        show_default=True,
        show_envvar=True,
        help="The broker's HTTP API.",
    )
    @click.option("--token", envvar="CORDWOOD_ADMIN_TOKEN", show_envvar=True, help="Its token.")
    @click.option(
        "--token-file",
        type=click.File(encoding="utf-8-sig", errors="replace"),
        help="A file with the token, such as admin.token in the data directory.",
    )
    @click.option(
        "--admin-ca-file",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        envvar="CORDWOOD_ADMIN_CA_FILE",
        show_envvar=True,
        help="Certificates to trust for HTTPS, as PEM.",
    )
    @functools.wraps(command)
    def with_admin(
        url: str,
        token: str | None,
        token_file: TextIO | None,
        admin_ca_file: Path | None,
        **rest: Any,
    ) -> None:
        token = (token_file.read(4096) if token_file else token or "").strip()
        if not token.isprintable():
            raise Failure("A token is one line of text.", Exit.USAGE)
        command(admin=Admin(url, token, admin_ca_file), **rest)

    return with_admin
