"""A test runs in Chromium and in Firefox. Only a few of the runs in Firefox are not `long`."""

from contextlib import ExitStack
from functools import cache

import pytest
from playwright.sync_api import expect, sync_playwright

from harness.brokers import Cordwood
from harness.waiting import DEADLINE
from tests.blackbox.registry.rest import with_registry
from tests.broker.admin.api import NO_RETENTION_CHECK, Api
from tests.compat.console import browsers


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(__file__.rpartition("/")[0]):
            item.add_marker(pytest.mark.cordwood_only("our own console"))


@pytest.fixture(scope="package")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture(scope="package")
def launch(downloads):
    expect.set_options(timeout=DEADLINE * 1000)
    with sync_playwright() as playwright, ExitStack() as stack:
        yield cache(
            lambda name: stack.enter_context(getattr(browsers, name)(playwright, downloads))
        )


@pytest.fixture(params=["chromium", pytest.param("firefox", marks=pytest.mark.long)])
def browser(request, launch):
    return launch(request.param)


@pytest.fixture
def new_page(browser):
    """A script's error, or a load that the page's own policy blocks, fails the test."""
    problems = []
    with ExitStack() as stack:

        def open_page(**options):
            page = stack.enter_context(browser.new_context(**options)).new_page()
            page.on("pageerror", lambda error: problems.append(error))
            page.on("console", lambda said: "Security" in said.text and problems.append(said.text))
            return page

        yield open_page
    assert not problems


@pytest.fixture
def page(new_page):
    return new_page()


@pytest.fixture(scope="package")
def broker(broker_starter):
    with broker_starter(Cordwood) as start:
        yield start(with_registry() | NO_RETENTION_CHECK)


@pytest.fixture
def api(broker):
    return Api(broker)
