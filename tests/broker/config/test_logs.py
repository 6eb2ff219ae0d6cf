"""The two forms of the log."""

import io
import json

import pytest
import structlog

from broker.runtime import logs

HOSTILE = "a\nb \x1b[2J\u202e"


@pytest.fixture
def stderr_of(monkeypatch):
    def configure(*, terminal, level="info"):
        stream = io.StringIO()
        stream.isatty = lambda: terminal
        monkeypatch.setattr("sys.stderr", stream)
        logs.configure(level)
        return stream

    yield configure
    structlog.reset_defaults()


def test_a_pipe_gets_a_line_of_json_for_each_event_at_the_level(stderr_of):
    stream = stderr_of(terminal=False, level="warning")
    structlog.get_logger().info("quiet")
    structlog.get_logger().warning("loud", client=HOSTILE, size=3)
    entry = json.loads(stream.getvalue())
    assert entry.pop("timestamp")
    assert entry == {"level": "warning", "event": "loud", "client": HOSTILE, "size": 3}


def test_users_text_cannot_steer_a_terminal(stderr_of):
    stream = stderr_of(terminal=True)
    structlog.get_logger().info("connected", client=HOSTILE, rack="é")
    (line,) = stream.getvalue().splitlines()
    assert line.endswith(r'connected  client="a\nb \u001b[2J\u202e" rack=é')
