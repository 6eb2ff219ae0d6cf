import pytest

from tests.support.transactions import Transactor


@pytest.fixture
def producer(client):
    return Transactor(client).init()
