import pytest
from structlog.testing import capture_logs

from broker.replicas import data_directories
from tests.broker.cleanup.rig import Rig
from tests.storage.rig import QuickFiles


@pytest.fixture
def events():
    """`events(name)` lists what has been logged under that name."""
    with capture_logs() as entries:
        yield lambda name: [entry for entry in entries if entry["event"] == name]
    assert not [entry for entry in entries if entry.get("exc_info")]


@pytest.fixture
async def start(tmp_path, monkeypatch, events):
    monkeypatch.setattr(data_directories, "Files", QuickFiles)
    rig = Rig(tmp_path / "data")

    async def start(settings=None):
        rig.settings |= settings or {}
        return await rig.start()

    yield start
    await rig.stop()


@pytest.fixture
async def rig(start):
    return await start()
