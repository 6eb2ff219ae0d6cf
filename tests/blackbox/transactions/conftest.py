import pytest

from harness.transactions import Transactor


@pytest.fixture
def producer(client):
    return Transactor(client).init()
