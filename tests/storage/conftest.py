import pytest

from tests.storage.rig import Rig


@pytest.fixture
def start(tmp_path):
    """`start(files=None, **settings)` gives a running rig."""
    return lambda files=None, **settings: Rig(tmp_path / "data", files, **settings).start()


@pytest.fixture
def rig(start):
    return start()
