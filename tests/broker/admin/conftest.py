import pytest

from tests.broker.admin.api import Api


@pytest.fixture
def api(broker):
    return Api(broker)
