import pytest

from harness.brokers import Cordwood
from harness.client import unique_name
from tests.blackbox.registry.rest import Rest, with_registry


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(__file__.rpartition("/")[0]):
            item.add_marker(pytest.mark.cordwood_only("the schema registry"))
            item.add_marker(pytest.mark.one_node)


@pytest.fixture(scope="package")
def broker(broker_starter):
    with broker_starter(Cordwood) as start:
        yield start(with_registry())


@pytest.fixture
def rest(broker):
    return Rest(broker)


@pytest.fixture
def subject():
    return unique_name("subject")
