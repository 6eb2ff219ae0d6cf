import base64
import stat

import pytest

from broker.admin.token import Tokens
from broker.config.loading import load
from broker.config.reloading import Reloader
from broker.runtime.errors import StartupError
from harness.client import unique_name
from tests.broker.admin.api import Api

TOKEN_FILE = "admin.token"
PATHS = ("/", "/console/main.js", "/metrics", "topics", "groups", "broker", "/no-such-page")


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://elsewhere.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "elsewhere.example"},
        {"Host": "elsewhere.example", "Origin": "http://elsewhere.example"},
        {"Host": "127.0.0.1.elsewhere.example"},
        {"Host": "localhost.elsewhere.example"},
    ],
)
def test_a_page_from_elsewhere_neither_reads_nor_changes(api, headers):
    name = unique_name()
    for path in PATHS:
        assert api.send("GET", path, headers=headers).refusal == (403, "FORBIDDEN")
    assert api.send("POST", "topics", {"name": name}, headers).status == 403
    assert "Access-Control-Allow-Origin" not in api.send("OPTIONS", "topics", None, headers).headers
    assert api.send("GET", f"topics/{name}").status == 404


@pytest.mark.parametrize("host", ["localhost:1234", "LOCALHOST", "127.0.0.1:80", "[::1]:9"])
def test_the_console_may_be_at_any_loopback_name(api, host):
    headers = {"Host": host, "Origin": f"http://{host}", "Sec-Fetch-Site": "same-origin"}
    assert api.send("GET", "topics", headers=headers).status == 200


def test_a_link_from_elsewhere_opens_only_the_console(api):
    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    page = api.send("GET", "/", headers=link)
    assert page.status == 200
    assert "frame-ancestors 'none'" in page.headers["Content-Security-Policy"]
    assert api.send("GET", "topics", headers=link).status == 403


@pytest.mark.parametrize(
    "path",
    [
        "/console/../app.py",
        "/console/..%2Fapp.py",
        "/console/no.js",
        "/console/base/..%2F..%2Fapp.py",
    ],
)
def test_only_the_consoles_files_are_served(api, path):
    assert api.send("GET", path).status == 404


def test_with_a_token_only_healthz_is_open(start_broker):
    acls = {"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer"}
    broker = start_broker(acls)
    api, file = Api(broker), broker.data_dir / TOKEN_FILE
    token = file.read_text().strip()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert len(token) >= 32 and token not in broker.log_text()

    for offer in ("", "Bearer ", f"Bearer {token[:-1]}", "Basic !", "Bearer \xe9", token):
        for path in PATHS:
            answer = api.send("GET", path, headers={"Authorization": offer})
            assert answer.refusal == (401, "UNAUTHORIZED")
    assert api.send("HEAD", "/healthz").status == 200
    for offer in (f"Bearer {token}", f"Basic {base64.b64encode(f'x:{token}'.encode()).decode()}"):
        headers = {"Authorization": offer, "Host": "kafka.example"}
        assert api.send("GET", "topics", headers=headers).status == 200
        assert api.send("GET", "topics", headers=headers | {"Origin": "null"}).status == 403


@pytest.mark.parametrize(
    ("settings", "exposed", "needed"),
    [
        ({}, False, False),
        ({}, True, True),
        ({"listeners": "SASL_PLAINTEXT://localhost:0"}, False, True),
        ({"listeners": "SSL://localhost:0"}, False, True),
    ],
)
def test_when_a_token_is_made(tmp_path, settings, exposed, needed):
    assert tokens_in(tmp_path, settings, exposed).needed == needed
    assert len(list(tmp_path.glob("*.token"))) == (3 if needed else 0)
    if needed:
        first = (tmp_path / TOKEN_FILE).read_bytes().strip()
        assert tokens_in(tmp_path, settings, exposed).role_of(first) == "admin"


def tokens_in(folder, settings, exposed):
    static = load(None, {"log.dirs": str(folder), **settings}, {})
    return Tokens(static, exposed, Reloader(static, lambda: static))


def test_a_configured_token_always_holds(tmp_path):
    tokens = tokens_in(tmp_path, {"cordwood.admin.token": "chosen"}, exposed=False)
    assert tokens.needed and tokens.role_of(b"chosen") == "admin"
    assert not (tmp_path / TOKEN_FILE).exists()


def test_only_the_admin_token_is_worth_stopping_a_start_for(tmp_path):
    assert not tokens_in(tmp_path / "gone", {"cordwood.admin.token": "a"}, True).role_of(b"")
    with pytest.raises(StartupError, match="Cannot keep a token"):
        tokens_in(tmp_path / "gone", {}, True)


def test_an_emptied_token_file_does_not_open_the_api(tmp_path):
    (tmp_path / TOKEN_FILE).write_text("\n")
    tokens = tokens_in(tmp_path, {}, exposed=True)
    assert tokens.needed and not tokens.role_of(b"")
    assert stat.S_IMODE((tmp_path / TOKEN_FILE).stat().st_mode) == 0o600


def test_without_tokens_everything_is_allowed(api):
    assert api.get("access") == {"token": None, "allows": ["metrics", "read", "write"]}
