"""The picture of the segments, and the commands of cleanup."""

import os
import re
import signal

import pytest
from playwright.sync_api import expect

from harness.batches import Record, now_ms
from harness.brokers import launch_cordwood
from harness.client import unique_name
from harness.waiting import wait_until
from tests.broker.admin.api import commit
from tests.compat.console.pages import (
    NEVER_DUE,
    button,
    dialog,
    field,
    link,
    reports,
    rows,
    shows,
)


def edges(locator):
    """Left and right, once it has stopped moving."""
    wait_until(lambda: not locator.page.evaluate("document.getAnimations().length"))
    box = locator.bounding_box()
    return box["x"], box["x"] + box["width"]


def test_segments_are_drawn_to_scale_and_explained(page, api, client, create_topic):
    topic, group, requested = create_topic(config=NEVER_DUE), unique_name("group"), []
    for size in (1000, 3000):
        client.produce(topic, *[Record(b"key", bytes(size))] * 10)
        api.post(f"topics/{topic}/roll")
    commit(client, group, topic, 15)
    page.on("request", lambda request: requested.append(request.url))
    page.goto(api.url)
    field(page, "Filter topics").fill(topic)
    link(page, topic).click()

    dirty = page.locator(".strip .segment.dirty")
    expect(dirty).to_have_count(2)
    (start, middle), (_, end) = edges(dirty.first), edges(dirty.last)
    assert (end - middle) / (middle - start) == pytest.approx(3, rel=0.03)
    for text, place in {
        "log start 0": start,
        "cleaner checkpoint 0": start,
        f"{group}, lag 5": (middle + end) / 2,
        "high watermark 20": edges(page.locator(".segment.active"))[1],
    }.items():
        assert edges(page.locator(".mark", has_text=text))[0] == pytest.approx(place, abs=2)

    dirty.last.click()
    expect(page.locator(".why")).to_contain_text("(min.cleanable.dirty.ratio, topic setting)")
    field(page, "Key").fill("key")
    page.get_by_role("button", name="Explain key").click()
    expect(page.get_by_role("row").last).to_contain_text("latest value")

    button(page, "Compact now").dblclick()
    shows(dialog(page), "each record whose key has a later one", "would lose 3")
    button(page, "Compact").dblclick()
    reports(page, "Removed 19 records")
    expect(page.locator(".mark", has_text="cleaner checkpoint 20")).to_be_attached()
    expect(dirty).to_have_count(0)
    expect(page.locator(".segment.clean").first).to_be_visible()
    assert sum(url.endswith("/compact") for url in requested) == 1
    assert all(url.startswith(f"{api.url}/") for url in requested)


def test_a_setting_says_what_it_frees_and_expiry_asks_first(page, api, client, topic):
    client.produce(topic, b"old", timestamp=now_ms() - 7_200_000)
    api.post(f"topics/{topic}/roll")
    page.goto(f"{api.url}/#/topics/{topic}/settings")
    button(page, "Edit retention.ms").click()
    field(page, "Value").fill("soon")
    shows(dialog(page).get_by_role("alert"), "retention.ms")
    expect(button(page, "Save")).to_be_disabled()
    field(page, "Value").fill("3600000")
    shows(dialog(page), "60 min", "would free 71 B")
    assert api.get(f"topics/{topic}")["config"] == {}
    button(page, "Save").click()
    shows(rows(page).first, "retention.ms", "topic setting")

    link(page, "Segments").click()
    expect(page.locator(".segment.expired")).to_have_count(1)
    button(page, "Expire now").click()
    shows(dialog(page), "deletes 1 segment past retention on this broker: 71 B")
    button(page, "Expire").click()
    page.locator(".segment.deleted").click()
    shows(page.locator(".why"), ".deleted")

    link(page, "Settings").click()
    button(page, "Edit retention.ms").click()
    field(page, "Follow the broker's setting").check()
    button(page, "Save").click()
    reports(page, "follows the broker again")
    assert api.get(f"topics/{topic}")["config"] == {}


def test_a_key_that_is_not_text_is_found_opened_and_erased(page, api, client, topic):
    client.produce(topic, Record(b"other", b"stays"), Record(b"\xff\0", b"wanted"))
    page.goto(f"{api.url}/#/topics/{topic}")
    field(page, "Key").fill("0xFF 00")
    field(page, "Key format").select_option("hex")
    button(page, "Explain key").click()
    link(page, "Offset 1 of partition 0").click()
    shows(dialog(page), "wanted", "ff 00")
    button(page, "Close").click()
    button(page, "Erase this key").click()
    shows(dialog(page), "has 1 record with it")
    button(page, "Erase").click()
    shows(page, "Removed 1 record", "No record on this broker has this key")
    assert client.values(topic) == [b"stays"]


def test_partition_150_of_200_is_one_step_away_and_the_view_is_in_the_address(
    page, api, create_topic
):
    page.goto(f"{api.url}/#/topics/{create_topic(200)}")
    field(page, "Go to partition").fill("150")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=2).first).to_have_text("Partition 150")
    page.locator(".segment").nth(1).click()
    page.reload()
    shows(page.locator("section", has=page.locator(".why")), "Partition 151", "Segment 0")
    link(page.locator(".why"), "Records").click()
    expect(field(page, "Partition")).to_have_value("151")
    page.go_back()
    shows(page.locator(".why"), "Segment 0")


def test_a_segment_names_the_group_that_holds_it(page, api, client, create_topic):
    group = unique_name("group")
    topic = create_topic(config={"retention.ms": 1000, "cordwood.retention.groups": group})
    client.produce(topic, b"unread", timestamp=now_ms() - 60_000)
    commit(client, group, topic, 0)
    page.goto(f"{api.url}/#/topics/{topic}?segment=0-0")
    link(page.locator(".why"), group).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(group)


@pytest.mark.long
def test_the_demo_rolls_expires_and_compacts(page, tmp_path):
    output = tmp_path / "demo.log"
    demo = launch_cordwood(["demo", "--port=0", "--admin-port=0"], output, cwd=tmp_path)
    try:
        said = wait_until(
            lambda: re.search(r"(?s)Console: (\S+).*Data: +(\S+)\n", output.read_text())
        )
        page.goto(f"{said[1]}/#/topics/profiles")
        expect(page.locator(".segment.clean").first).to_be_visible()
        expect(page.locator(".mark", has_text="archiver").first).to_be_attached()
        page.goto(f"{said[1]}/#/topics/clicks")
        expect(page.locator(".segment.closed").first).to_be_visible()
        expect(page.get_by_text(re.compile("log start [1-9]")).first).to_be_visible()
    finally:
        status = demo.end(signal.SIGINT)
    assert status == 0 and not os.path.exists(said[2])
    assert output.read_text().endswith("Ctrl-C ends the demo.\n")
