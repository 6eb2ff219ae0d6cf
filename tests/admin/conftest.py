import pytest

from tests.admin.api import Api


@pytest.fixture
def api(broker):
    return Api(broker)
