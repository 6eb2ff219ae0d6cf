from contextlib import ExitStack

import pytest

from harness.cluster import running_cluster

# Failures are noticed soon, but a busy machine does not fake one.
IMPATIENT = {"broker.session.timeout.ms": 2000, "replica.lag.time.max.ms": 2000}


def pytest_collection_modifyitems(items):
    for item in items:
        if "start_cluster" in item.fixturenames:
            item.add_marker(pytest.mark.cordwood_only("a cluster on etcd"))


@pytest.fixture
def start_cluster(start_cordwood, tmp_path):
    """`start_cluster(size=3, settings=None)` gives a cluster for this test alone."""
    with ExitStack() as clusters:
        yield lambda size=3, settings=None, **options: clusters.enter_context(
            running_cluster(start_cordwood, tmp_path, size, IMPATIENT | (settings or {}), **options)
        )


@pytest.fixture
def cluster(start_cluster):
    return start_cluster()
