import pytest


@pytest.fixture
def rig(start):
    return start(compact=True, delete=False)
