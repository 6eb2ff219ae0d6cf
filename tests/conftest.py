"""The broker under test: cordwood, a cluster of it, or the oracle, Apache Kafka. See `--broker`."""

from contextlib import ExitStack

import pytest

pytest.register_assert_rewrite("harness")

from harness.brokers import Cordwood, Kafka  # noqa: E402
from harness.clustered import ClusteredCordwood  # noqa: E402
from harness.fleet import Fleet  # noqa: E402

BROKERS = {kind.name: kind for kind in (Cordwood, ClusteredCordwood, Kafka)}
OWN_BROKER = {"start_broker", "secured", "own"}  # these restart it, or choose its listeners
FLEET = pytest.StashKey[Fleet]()
LOG_TAIL = 20_000  # characters of a broker's log that a failure shows


def pytest_addoption(parser):
    parser.addoption(
        "--broker", choices=list(BROKERS), default="cordwood", help="the broker under test"
    )


def pytest_configure(config):
    config.stash[FLEET] = Fleet()
    for marker in (
        "cordwood_only(reason): a deliberate difference or our own feature; skipped on Kafka",
        "slow_on_kafka: starts a broker of its own; set on every test that uses start_broker",
        "one_node: assumes that its broker leads everything; skipped on a cluster",
        "long: too slow for CI; `make compat` runs it",
    ):
        config.addinivalue_line("markers", marker)


@pytest.hookimpl(tryfirst=True)  # before -m selects by marker
def pytest_collection_modifyitems(config, items):
    on_kafka = config.getoption("--broker") == "kafka"
    on_cluster = config.getoption("--broker") == "cluster"
    for item in items:
        if "start_broker" in item.fixturenames:
            item.add_marker(pytest.mark.slow_on_kafka)
        if OWN_BROKER.intersection(item.fixturenames):
            item.add_marker(pytest.mark.one_node)
        if on_cluster and item.get_closest_marker("one_node"):
            item.add_marker(pytest.mark.skip(reason="assumes one node"))
        if on_kafka and (marker := item.get_closest_marker("cordwood_only")):
            reason = marker.args[0] if marker.args else marker.kwargs.get("reason", "")
            item.add_marker(pytest.mark.skip(reason=f"cordwood only: {reason}"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    result = yield
    if item.config.stash[FLEET].logged_a_traceback():
        pytest.fail("cordwood logged a traceback", pytrace=False)
    return result


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    fleet = item.config.stash[FLEET]
    if report.failed:
        for broker, text in fleet.recent_logs().items():
            report.sections.append((f"Captured {broker.log_path}", text[-LOG_TAIL:]))
    if call.when == "call":
        fleet.forget_logs()
    return report


@pytest.fixture(scope="session")
def broker_kind(pytestconfig):
    return BROKERS[pytestconfig.getoption("--broker")]


@pytest.fixture(scope="session")
def broker_starter(pytestconfig, tmp_path_factory):
    """`with broker_starter(kind) as start:` serves a fixture of any scope, or either broker."""
    return lambda kind: pytestconfig.stash[FLEET].starter(kind, tmp_path_factory.mktemp)


@pytest.fixture(scope="session")
def broker(broker_starter, broker_kind):
    """The broker that a process's tests share. Use unique names on it, and never stop it."""
    with broker_starter(broker_kind) as start:
        yield start()


@pytest.fixture
def start_broker(broker_starter, broker_kind):
    """`start_broker(settings=None, started=True)` gives a broker for this test alone."""
    with broker_starter(broker_kind) as start:
        yield start


@pytest.fixture
def connect(broker):
    """`connect()` opens a raw client to the shared broker, until the test ends."""
    with ExitStack() as clients:
        yield lambda: clients.enter_context(broker.connect())


@pytest.fixture
def client(connect):
    return connect()


@pytest.fixture
def create_topic(connect):
    """`create_topic(partitions=1, config=None)` names a new, ready topic on the shared broker."""
    return connect().create_topic


@pytest.fixture
def topic(create_topic):
    """A new topic with one partition and default settings."""
    return create_topic()
