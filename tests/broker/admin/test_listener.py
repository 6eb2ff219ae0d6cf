import socket
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from pathlib import Path

import pytest
from structlog.testing import capture_logs

from broker.admin.app import MAX_CONNECTIONS
from broker.admin.listener import AdminListener
from broker.config.loading import load
from broker.config.reloading import Reloader
from broker.runtime.errors import StartupError
from broker.security.status import SecurityStatus
from harness.processes import LOOPBACK
from harness.waiting import DEADLINE, wait_until
from tests.broker.admin.api import Api


@pytest.fixture
def taken():
    with socket.create_server((LOOPBACK, 0)) as holder:
        yield f"{LOOPBACK}:{holder.getsockname()[1]}"


def listener_for(static):
    return AdminListener(static, Reloader(static, lambda: static), SecurityStatus())


def exchange(api, *pieces):
    with socket.create_connection(api.address, DEADLINE) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for piece in pieces:
            connection.sendall(piece)
        return connection.makefile("rb").readline()


def test_a_chosen_port_that_is_taken_stops_start_up(taken):
    with pytest.raises(StartupError, match=r"\(cordwood.admin.listener\): the port is in use"):
        listener_for(load(None, {"cordwood.admin.listener": taken}, {}))


def test_a_default_port_that_is_taken_is_only_a_warning(taken):
    static = load(None, {}, {})
    vars(static.settings)["cordwood_admin_listener"] = taken  # as if this were the default
    with capture_logs() as logged:
        assert listener_for(static).url is None
    assert [(each["log_level"], each["address"]) for each in logged] == [("warning", taken)]


def test_an_empty_setting_turns_it_off():
    assert listener_for(load(None, {"cordwood.admin.listener": ""}, {})).url is None


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="needs /proc")
def test_aiohttp_is_loaded_for_the_first_caller(start_broker):
    broker = start_broker({"cordwood.admin.listener": f"{LOOPBACK}:0"})
    (ready,) = broker.events("ready")
    broker.settings["cordwood.admin.listener"] = ready["admin"]
    api, maps = Api(broker), Path(f"/proc/{broker.pid}/maps")
    assert "aiohttp" not in maps.read_text()
    assert api.send("GET", "/healthz").body == b"ok\n"
    assert api.get("broker")["cluster_id"] == ready["cluster_id"]
    assert "aiohttp" in maps.read_text()

    with ExitStack() as idle:
        for _ in range(MAX_CONNECTIONS):
            idle.enter_context(socket.create_connection(api.address))
        assert exchange(api) == b""
    wait_until(lambda: _is_healthy(api), "the connections to be forgotten")

    with socket.create_connection(api.address) as unfinished:
        unfinished.sendall(
            b"POST /api/v1/topics HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{"
        )
        assert api.get("topics") == {"topics": []}
        assert broker.stop() == 0


def _is_healthy(api):
    try:
        return api.send("GET", "/healthz").status == 200
    except ConnectionError:
        return False


def test_a_request_may_arrive_byte_by_byte(api):
    request = b"GET /api/v1/broker HTTP/1.1\r\nHost: localhost\r\n\r\n"
    assert exchange(api, *(bytes([each]) for each in request)).startswith(b"HTTP/1.1 200")


def test_a_connection_serves_several_requests(api):
    with closing(HTTPConnection(*api.address)) as connection:
        for path in ("/api/v1/broker", "/healthz", "/"):
            connection.request("GET", path)
            response = connection.getresponse()
            assert response.read() and (response.status, response.will_close) == (200, False)


@pytest.mark.parametrize("junk", [b"\x16\x03\x01\x02\x00", b"\0\0\0\x10\0\x12", b"GET\r\n\r\n"])
def test_what_is_not_http_is_refused_at_once(api, junk):
    assert b" 400 " in exchange(api, junk)
