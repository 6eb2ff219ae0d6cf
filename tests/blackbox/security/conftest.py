import pytest

from tests.blackbox.security.secured import Secured


@pytest.fixture(scope="package")
def _secured(broker_starter, broker_kind, tmp_path_factory):
    with broker_starter(broker_kind) as start:
        yield Secured(start, tmp_path_factory.mktemp("certificates"))


@pytest.fixture
def secured(_secured):
    """The broker that these tests share. A test's connections close with it."""
    with _secured:
        yield _secured
