import os

import pytest

from protocol.records import kernel


@pytest.fixture
def compiled():
    if not kernel.COMPILED:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("the kernel is not built")
    return kernel
