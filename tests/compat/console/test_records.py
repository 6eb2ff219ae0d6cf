"""Writing, searching, paging, following and reading records."""

import json
import re

import pytest
from playwright.sync_api import expect

from harness.batches import Record
from harness.transactions import Transactor
from tests.blackbox.registry.rest import Rest, framed, record
from tests.compat.console.pages import (
    NEVER_DUE,
    button,
    column,
    dialog,
    download,
    field,
    link,
    reports,
    rows,
    shows,
)


def test_a_record_is_written_and_found_by_each_of_its_parts(page, api, client, create_topic):
    topic = create_topic(2, config={"retention.ms": -1})
    client.produce(topic, Record(b"early", b"other", 1_000_000_000_000))
    page.goto(f"{api.url}/#/topics/{topic}/records")
    button(page, "Write a record").click()
    field(dialog(page), "Key").fill("ff00")
    field(dialog(page), "Key format").select_option("hex")
    field(dialog(page), "Value").fill("Grüße\naus Köln")
    field(page, "Headers, one on a line").fill("trace=a=b")
    field(dialog(page), "Partition").fill("1")
    button(page, "Write").dblclick()
    reports(page, "Wrote offset 0 of partition 1")
    (written,) = client.fetch_all(topic, 1)
    assert (written.key, written.value.decode()) == (b"\xff\0", "Grüße\naus Köln")
    assert list(written.headers) == [("trace", b"a=b")]

    page.get_by_text("More filters").click()
    for label, text, key in (
        ("Value contains", "KÖLN", "0xff00"),
        ("Key", "early", "early"),
        ("Header", "trace=a=b", "0xff00"),
        ("Until (UTC)", "2001-09-09 01:47", "early"),
        ("Since (UTC)", "2001-09-09 01:47", "0xff00"),
    ):
        field(page, label).fill(text)
        button(page, "Search").click()
        expect(column(page, "Key")).to_have_text([key])
        field(page, label).fill("")
    page.go_back()
    expect(field(page, "Until (UTC)")).to_have_value("2001-09-09 01:47")
    field(page, "Until (UTC)").fill("soon")
    button(page, "Search").click()
    shows(page, "is not a time")

    button(page, "Write a record").click()
    field(page, "A tombstone, which has no value").check()
    field(dialog(page), "Partition").fill("0")
    button(page, "Write").click()
    reports(page, "Wrote offset 1 of partition 0")
    assert client.values(topic) == [b"other", None]


def test_a_large_record_is_shown_copied_and_downloaded_whole(page, api, client, topic, downloads):
    value = b'{"id":9007199254740993,"empty":[],"text":"a,{\\" %s end"}' % (b"x" * 100_000)
    header = b"h" * 5000 + b" last"
    client.produce(topic, Record(b"\0\0\0\1", value, None, [("long", header)]))
    page.goto(f"{api.url}/#/topics/{topic}/records")
    shows(column(page, "Value"), "xxx…", "hhh…")
    link(page, "Offset 0 of partition 0").click()
    page.reload()
    shown = page.get_by_role("region", name="Value")
    formatted = json.dumps(json.loads(value), indent=2)
    assert shown.locator("pre").text_content() == formatted
    shows(page.get_by_role("region", name="Header long"), "hhh last")
    shows(page.get_by_role("region", name="Key"), "00 00 00 01")
    assert download(button(shown, "Download"), downloads) == value
    button(shown, "Hex").click()
    shows(shown, "000000  7b 22 69 64")

    button(page.get_by_role("region", name="Header long"), "Copy").click()
    expect(button(page, "Copied")).to_be_visible()
    page.keyboard.press("Escape")
    field(page, "Value contains").press("ControlOrMeta+v")
    expect(field(page, "Value contains")).to_have_value(header.decode())


@pytest.mark.long
def test_a_download_is_written_again_as_it_was(page, api, client, create_topic, downloads):
    topic, copy = create_topic(), create_topic()
    client.produce(
        topic, Record(b"\xff", b"", None, [("h", b"\xfe")]), Record(b"k", None), b"x" * 999
    )
    page.goto(f"{api.url}/#/topics/{topic}/records")
    button(page, "Download").click()
    saved = download(button(dialog(page), "Download"), downloads)
    reports(page, "Downloaded 3 records.")
    lines = map(json.loads, saved.splitlines())
    dropped = ("topic", "offset")
    api.post(
        f"topics/{copy}/records",
        records=[{k: v for k, v in each.items() if k not in dropped} for each in lines],
    )
    assert client.fetch_all(copy) == client.fetch_all(topic)


def test_pages_are_full_both_ways_whatever_gaps_the_log_has(page, api, client, create_topic):
    topic, producer = create_topic(config=NEVER_DUE), Transactor(client).init()
    for start in range(0, 150, 30):
        producer.send(topic, *[Record(b"k", b"aborted")] * 200).abort()
        kept = [Record(b"%d" % n, b"value %d." % n) for n in range(start, start + 30)]
        client.produce(topic, *(each for one in kept for each in [one] * 5))
        if start == 60:
            api.post(f"topics/{topic}/compact")
    api.post(f"topics/{topic}/compact")
    producer.send(topic, *[Record(b"k", b"aborted")] * 200).abort().wait_for("CompleteAbort")
    page.goto(f"{api.url}/#/topics/{topic}/records")
    for newest, step in ((149, "Older"), (99, "Older"), (49, "Newer"), (99, "Newer"), (149, None)):
        expect(column(page, "Value")).to_have_text([f"value {newest - n}." for n in range(50)])
        if newest != 99:
            shows(page, "50 records")
            expect(link(page, "Older" if newest == 49 else "Newer").first).to_be_disabled()
        if step:
            link(page, step).last.click()


def test_a_long_search_shows_its_progress_and_stops(page, api, client, topic):
    for _ in range(12):
        client.produce(topic, *[bytes(1 << 20)] * 8, codec="zstd")
    client.produce(topic, b"needle")
    page.route(re.compile("cursor="), lambda _route: None)  # the second request is never answered
    page.goto(f"{api.url}/#/topics/{topic}/records?contains=needle")
    expect(column(page, "Value")).to_have_text(["needle"])
    assert 0 < page.get_by_role("progressbar").evaluate("(bar) => bar.value") < 1
    button(page, "Stop").click()
    expect(page.get_by_text(re.compile(r"Stopped at [1-9]\d?%"))).to_be_visible()
    expect(column(page, "Value")).to_have_text(["needle"])


def test_following_shows_what_arrives_and_matches(page, api, client, create_topic):
    topic = create_topic(2)
    client.produce(topic, b"wanted 1")
    page.goto(f"{api.url}/#/topics/{topic}/records?contains=wanted")
    button(page, "Follow live").click()
    shows(page, "Following")
    client.produce(topic, b"other", b"wanted 2", partition=1)
    expect(column(page, "Value")).to_have_text(["wanted 2", "wanted 1"])
    client.produce(topic, *(b"wanted %d" % n for n in range(3, 500)))
    shows(page, "too fast")
    shows(rows(page).first, "wanted 499")


def test_records_are_decoded_and_a_subjects_versions_compared(page, api, broker, client, topic):
    rest, subject = Rest(broker), f"{topic}-value"
    first = rest.register(subject, record("amount", "dropped"))
    rest.register(subject, record("amount"))
    client.produce(topic, framed(first, b"\x54\x02"), framed(first, b"\x56\x02"))
    page.goto(f"{api.url}/#/topics/{topic}/records?contains=42")
    expect(column(page, "Value")).to_have_text(['{"amount":42,"dropped":1}'])
    link(page, "Offset 0 of partition 0").click()
    shows(dialog(page), f"AVRO schema {first}", '"amount": 42')
    button(page, "Close").click()
    link(page, "Schemas").click()
    link(page, subject).click()
    shows(page, "0 lines added, 4 lines removed")
    expect(page.locator("del", has_text="dropped")).to_be_visible()
    field(page, "Show").select_option("1")
    field(page, "Compare with").select_option("2")
    expect(page.locator("ins", has_text="dropped")).to_be_visible()
