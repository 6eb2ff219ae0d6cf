"""An everyday job with the keyboard alone, behind a proxy with TLS and a path prefix."""

import pytest
from playwright.sync_api import expect

from harness.client import unique_name
from tests.compat.console.pages import button, dialog, field, link, reports, shows
from tests.compat.console.proxy import tls_proxy


@pytest.fixture(params=["chromium", "firefox"])
def browser(request, launch):
    return launch(request.param)


def reach(target):
    """By Tab, forwards or back."""
    expect(target).to_be_enabled()
    where = """(target) => target === document.activeElement ? null
        : target.compareDocumentPosition(document.activeElement) & Node.DOCUMENT_POSITION_FOLLOWING
        ? "Shift+Tab" : "Tab" """
    for _ in range(60):
        if not (key := target.evaluate(where)):
            return target.page.keyboard
        target.page.keyboard.press(key)
    raise AssertionError(f"Tab does not reach {target}")


def test_a_topic_is_made_written_read_and_deleted(new_page, api, tmp_path):
    topic, page = unique_name(), new_page(ignore_https_errors=True)
    with tls_proxy(api, tmp_path) as url:
        page.goto(url)
        reach(button(page, "Create a topic")).press("Enter")
        expect(field(page, "Name")).to_be_focused()
        page.keyboard.type(f"{topic}\n")
        reports(page, f"Created {topic}")

        reach(link(page, "Records")).press("Enter")
        reach(button(page, "Write a record")).press("Space")
        reach(field(dialog(page), "Value")).type("typed")
        reach(button(page, "Write")).press("Enter")
        expect(button(page, "Write a record")).to_be_focused()
        reach(hit := link(page, "Offset 0 of partition 0")).press("Enter")
        shows(dialog(page), "typed")
        page.keyboard.press("Escape")
        expect(hit).to_be_focused()

        reach(link(page, "Segments")).press("Enter")
        reach(button(page, "Roll now")).press("Enter")
        expect(page.locator(".segment")).to_have_count(2)
        reach(page.locator(".segment.active")).press("ArrowLeft")
        page.keyboard.press("Enter")
        shows(page.locator(".why"), "Segment 0")

        reach(button(page, "Delete topic")).press("Enter")
        reach(field(page, "Type the topic's name to confirm")).type(f"{topic}\n")
        reports(page, f"Deleted {topic}")
