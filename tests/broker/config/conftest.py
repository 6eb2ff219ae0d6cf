from pathlib import Path

import pytest

from broker.config.loading import load


@pytest.fixture
def load_file(tmp_path, monkeypatch):
    """`load_file(content, overrides, environ)` saves server.properties and loads it."""
    monkeypatch.chdir(tmp_path)

    def save_and_load(content="", overrides=None, environ=None):
        path = Path("server.properties")
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load(path, overrides or {}, environ or {})

    return save_and_load
