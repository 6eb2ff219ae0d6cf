"""The web console, in headless Chromium."""

import os
import re
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect, sync_playwright

from harness.batches import Record, batch, now_ms
from harness.brokers import launch_cordwood
from harness.client import unique_name
from harness.cluster import running_cluster
from harness.processes import LOOPBACK
from harness.waiting import DEADLINE, wait_until
from tests.broker.admin.api import NO_RETENTION_CHECK, Api, commit
from tests.broker.cli.running import Commands

pytestmark = pytest.mark.cordwood_only("our own console")

OTHER_NAME = "elsewhere.test"  # which the browser resolves to this machine
FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    f"--host-resolver-rules=MAP {OTHER_NAME} {LOOPBACK}",
]
MARKUP = '<img src=x onerror="document.title=1"><b>&amp;/?#%'
NEVER_DUE = {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": 1}


@pytest.fixture(scope="module")
def browser():
    path = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    assert path, "put chromium on the PATH, or name it in CHROMIUM"
    expect.set_options(timeout=DEADLINE * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


@pytest.fixture
def page(browser):
    """A script's error, or a load that the page's own policy blocks, fails the test."""
    problems = []
    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", problems.append)
        page.on("console", lambda said: "Content Security" in said.text and problems.append(said))
        yield page
    assert not problems


@pytest.fixture
def api(broker):
    return Api(broker)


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
    page.get_by_role("link", name=topic).click()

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
    page.get_by_label("Key").fill("key")
    page.get_by_role("button", name="Explain key").click()
    expect(page.get_by_role("row").last).to_contain_text("latest value")

    page.get_by_role("button", name="Compact now").click()
    expect(page.get_by_text("Removed 19 records")).to_be_visible()
    expect(page.locator(".mark", has_text="cleaner checkpoint 20")).to_be_attached()
    expect(dirty).to_have_count(0)
    expect(page.locator(".segment.clean").first).to_be_visible()
    assert requested and all(url.startswith(f"{api.url}/") for url in requested)


def test_a_segment_is_seen_to_expire_without_a_reload(page, start_cordwood):
    broker = start_cordwood(NO_RETENTION_CHECK)
    api, client = Api(broker), broker.connect()
    topic = client.create_topic()
    client.produce(topic, b"old", timestamp=now_ms() - 7_200_000)
    api.post(f"topics/{topic}/roll")
    page.goto(f"{api.url}/#/topics/{topic}")
    page.get_by_label("Setting").fill("retention.ms=3600000")
    page.get_by_role("button", name="What if").click()
    expect(page.get_by_text("would free 71 B")).to_be_visible()
    expect(page.locator(".segment.closed")).to_have_count(1)

    client.alter_topic(topic, {"retention.ms": 3_600_000})
    expect(page.locator(".segment.expired")).to_have_count(1)
    page.get_by_role("button", name="Expire now").click()
    page.locator(".segment.deleted").click()
    expect(page.locator(".why")).to_contain_text(".deleted")
    broker.stop()
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    broker.start()
    expect(page.get_by_role("alert")).to_be_hidden()


def test_users_text_stays_text(page, api, client, topic):
    group, data = unique_name(MARKUP), MARKUP.encode()
    client.produce(
        topic, Record(data, data, None, [(MARKUP, data)]), Record(b"\xff\0", "\u202e".encode())
    )
    commit(client, group, topic, 1)

    def shows(*texts):
        for text in texts:
            expect(page.locator("body")).to_contain_text(text)
        assert page.locator("main img, main b, #trouble *").count() == 0

    page.goto(f"{api.url}/#/topics/{topic}")
    shows(f"{group}, lag 1")
    page.get_by_role("link", name="Records").click()
    shows(f"{MARKUP}: {MARKUP}", "0xff00", r"\u{202e}")
    page.get_by_role("link", name="Groups").click()
    page.get_by_role("link", name=group).click()
    shows(group, "classic protocol · lag 1")
    page.goto(f"{api.url}/#/topics/%3Cb%3E")
    shows("There is no topic '<b>'")


def test_many_partitions_and_records_come_in_pages(page, api, client, create_topic):
    topic = create_topic(14)
    client.produce(topic, *(b"value %d." % n for n in range(120)), partition=13)
    page.goto(f"{api.url}/#/topics/{topic}")
    page.get_by_role("link", name="Later partitions").click()
    expect(page.get_by_role("heading", level=2)).to_have_text(["Partition 12", "Partition 13"])
    page.locator(".segment").last.click()
    page.locator(".why").get_by_role("link", name="Records").click()
    for step, first in (("Newer", 0), ("Latest", 50), ("Older", 70), ("Oldest", 20)):
        expect(page.locator("tbody tr").first).to_contain_text(f"value {first}.")
        page.get_by_role("link", name=step).click()
    page.get_by_role("link", name="Settings").click()
    expect(page.get_by_role("row", name="segment.bytes 1073741824 default")).to_be_visible()


def test_a_page_from_elsewhere_neither_reads_nor_changes(page, api, tmp_path):
    attempt = """([url, options]) => fetch(url, options).then(
        (response) => response.type === "opaque" ? "opaque" : response.status, () => "blocked")"""
    name, topics = unique_name(), f"{api.url}/api/v1/topics"
    creation = {"method": "POST", "body": f'{{"name": "{name}"}}'}
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer((LOOPBACK, 0), handler) as other_site:
        threading.Thread(target=other_site.serve_forever, daemon=True).start()
        page.goto(f"http://{LOOPBACK}:{other_site.server_port}")
        assert page.evaluate(attempt, [topics, {}]) == "blocked"
        page.evaluate(attempt, [topics, creation | {"mode": "no-cors"}])
        other_site.shutdown()
    assert page.goto(f"http://{OTHER_NAME}:{api.port}/").status == 403
    assert page.evaluate(attempt, ["/api/v1/topics", creation]) == 403
    assert api.send("GET", f"topics/{name}").status == 404

    page.goto(api.url)  # the same request, from the console itself
    assert page.evaluate(attempt, [topics, creation]) == 201


def test_the_console_works_with_a_token(browser, start_cordwood):
    api = Api(start_cordwood({"cordwood.admin.token": "s3cret", "cordwood.create.topics": "t:1:1"}))
    with browser.new_context(http_credentials={"username": "", "password": "s3cret"}) as context:
        page = context.new_page()
        page.goto(f"http://{OTHER_NAME}:{api.port}/#/topics/t")
        page.get_by_role("button", name="Roll now").click()
        expect(page.get_by_text("Closed 0 segments.")).to_be_visible()
    assert api.send("GET", "/").status == 401


def test_replicas_lag_and_a_held_high_watermark(page, start_cordwood, tmp_path):
    patient = {"broker.session.timeout.ms": 120_000, "replica.lag.time.max.ms": 120_000}
    settings = patient | {"offsets.topic.num.partitions": 1}
    with running_cluster(start_cordwood, tmp_path, 3, settings, cuttable=False) as cluster:
        topic, one = cluster.create_topic((1, 2), (2, 3)), cluster.brokers[1]
        api, run, client = Api(one), Commands(one), one.connect()
        with ThreadPoolExecutor(1) as aside:  # Playwright has this thread's event loop
            aside.submit(run, "produce", topic, "a", "b", "-p", 0).result()
            aside.submit(run, "produce", topic, "c", "-p", 1).result()
            aside.submit(run, "groups", "reset", "g", "--create", "-t", topic, "--to", 0).result()
            assert aside.submit(run.json, "groups", "describe", "g").result()["lag"] == 3
        (group,) = (
            g for each in cluster.brokers.values() for g in Api(each).get("groups")["groups"]
        )
        assert group["lag"] is None or [each["lag"] for each in group["offsets"]] == [2, 1]

        os.kill(cluster.brokers[2].pid, signal.SIGSTOP)
        assert not client.try_produce(topic, batch(b"1", b"2", b"3"), acks=1).error_code
        explained = run("explain", topic)
        page.goto(f"{api.url}/#/topics/{topic}")
        assert "1 leads; 2 is in sync, lag 3" in explained
        expect(page.get_by_text("broker 2 in sync, lag 3")).to_be_visible()
        held = "high watermark, offset 2, which is 3 short of the end: it waits for broker 2."
        assert held in explained
        expect(page.get_by_text(held)).to_be_visible()
        assert "no replica of 1 partition (1 is on 2,3)" in explained
        expect(
            page.get_by_text("Partition 1 has no replica here. Its brokers: 2, 3.")
        ).to_be_visible()
        assert "1 is on 2,3" in run("roll", topic, "-p", 1, status=6)
        assert api.send("GET", f"topics/{topic}/partitions/1/records").status == 409
        metric = f'cordwood_replica_lag{{broker="2",partition="0",topic="{topic}"}}'
        assert f"{metric} 3.0" in api.send("GET", "/metrics").body.decode()

        os.kill(cluster.brokers[2].pid, signal.SIGCONT)
        expect(page.get_by_text(held)).to_be_hidden()
        assert f"{metric} 0.0" in api.send("GET", "/metrics").body.decode()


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
