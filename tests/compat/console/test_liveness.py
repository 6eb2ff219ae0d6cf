"""What a reader sees while the page refreshes, and while the broker is away."""

import os
import re
import signal

from playwright.sync_api import expect

from harness.batches import Record
from harness.client import unique_name
from tests.broker.admin.api import Api, commit
from tests.compat.console.pages import (
    column,
    link,
    rows,
    shows,
)


def test_a_stopped_and_a_frozen_broker_are_told_and_the_view_recovers(new_page, start_cordwood):
    broker = start_cordwood()
    api, client = Api(broker), broker.connect()
    topic = client.create_topic(12)
    client.produce(topic, b"kept")
    page = new_page(viewport={"width": 1000, "height": 500})
    page.goto(f"{api.url}/#/topics/{topic}?segment=0-0")
    expect(countdown := page.locator(".why .tag").first).to_be_visible()
    page.get_by_text("Partition 11").scroll_into_view_if_needed()

    os.kill(broker.pid, signal.SIGSTOP)
    try:
        shows(page.get_by_role("alert"), "does not answer", "s old")
        expect(page.get_by_role("alert")).to_be_in_viewport()
        expect(countdown).to_be_hidden()
    finally:
        os.kill(broker.pid, signal.SIGCONT)
    expect(countdown).to_be_visible()

    broker.stop()
    link(page, "Records").first.click()
    shows(page.get_by_role("alert"), "does not answer")
    broker.start()
    expect(column(page, "Value")).to_have_text(["kept"])
    expect(page.get_by_role("alert")).to_be_hidden()


def test_selection_focus_and_clicks_outlast_a_refresh(page, api, client, create_topic):
    stem = unique_name()
    for name in ("a", "b"):
        api.post("topics", name=f"{stem}-{name}")
    client.produce(f"{stem}-a", bytes(100))
    page.goto(f"{api.url}/#/topics?topics.filter={stem}&topics.sort=-Size+here")
    first = link(page, f"{stem}-a")
    size = column(rows(page).filter(has=first), "Size here")
    size.evaluate("({firstChild: text}) => getSelection().setBaseAndExtent(text, 0, text, 3)")
    client.produce(f"{stem}-a", bytes(100))
    expect(size).to_have_text("340 B")
    assert page.evaluate("String(getSelection())") == "340"

    first.focus()
    client.produce(f"{stem}-b", bytes(1000))  # which changes the order of the rows
    shows(rows(page).first, f"{stem}-b")
    expect(first).to_be_focused()

    first.hover()
    page.mouse.down()
    client.produce(f"{stem}-a", bytes(5000))
    with page.expect_response(re.compile(r"/topics\?")) as answer:
        pass
    answer.value.finished()
    page.mouse.up()
    expect(page.get_by_role("heading", level=1)).to_have_text(f"{stem}-a")


def test_no_view_is_wider_than_a_phone(new_page, api, client):
    topic, group = unique_name("t" * 120), unique_name("g" * 120)
    api.post("topics", name=topic)
    client.produce(topic, Record(b"k" * 200, b"v" * 500, None, [("h" * 99, b"x")]))
    commit(client, group, topic, 0)
    page = new_page(viewport={"width": 360, "height": 700})
    tabs = ("segments?segment=0-0", "records", "partitions", "groups", "settings")
    for view in (
        "topics",
        f"groups/{group}",
        "cluster",
        *(f"topics/{topic}/{tab}" for tab in tabs),
    ):
        page.goto(f"{api.url}/#/{view}")
        expect(page.locator("tbody tr, .why").first).to_be_visible()
        expect(page.locator(".loading")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, view
