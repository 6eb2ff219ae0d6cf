"""Users' text, other sites' pages, and tokens."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from playwright.sync_api import expect

from harness.batches import Record
from harness.client import unique_name
from harness.processes import LOOPBACK
from harness.transactions import Transactor
from tests.broker.admin.api import Api, commit
from tests.compat.console.browsers import OTHER_NAME
from tests.compat.console.pages import NEVER_DUE, button, dialog, link, rows, shows

MARKUP = '<img src=x onerror="document.title=1"><b>&amp;/?#%'


def test_users_text_stays_text(page, api, broker, client, topic):
    name, data = unique_name(MARKUP), MARKUP.encode()
    client.produce(
        topic, Record(data, data, None, [(MARKUP, data)]), Record(b"\xff\0", "\u202e".encode())
    )
    commit(client, name, topic, 1)
    producer = Transactor(client, name).init().send(topic, b"open")

    def shows_as_text(*texts):
        shows(page, *texts)
        assert page.locator("main img, b").count() == 0

    page.goto(f"{api.url}/#/topics/{topic}")
    shows_as_text(f"{name}, lag 2")
    link(page, "Records").click()
    shows_as_text(f"{MARKUP}: {MARKUP}", "0xff00", r"\u{202e}")
    link(page, "Offset 0 of partition 0").click()
    shows_as_text(f"Header {MARKUP}")
    page.goto(f"{api.url}/#/cluster")
    shows_as_text(name)
    producer.abort()
    link(page, "Groups").click()
    link(page, name).click()
    button(page, "Delete group").click()
    button(page, "Delete").click()
    shows_as_text(f"Deleted {name}")
    page.goto(f"{api.url}/#/topics/%3Cb%3E")
    shows_as_text("There is no topic '<b>'")


def test_a_page_from_elsewhere_neither_reads_nor_changes(browser, api, tmp_path):
    page = browser.new_page()  # whose errors are the point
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
    page.close()


def test_a_read_only_token_is_shown_no_way_to_change_anything(new_page, start_cordwood):
    broker = start_cordwood({"cordwood.admin.token": "admin", "cordwood.admin.read.token": "read"})
    api, client = Api(broker), broker.connect()
    topic = client.create_topic(config=NEVER_DUE)
    client.produce(topic, Record(b"k", b"v"))
    commit(client, "g", topic, 0)
    api.send("POST", "cleanup/pause", headers={"Authorization": "Bearer admin"})
    views = {
        "topics": {"Create a topic", "Resume cleanup"},
        f"topics/{topic}?key=k": {
            "Add partitions",
            "Delete topic",
            "Roll now",
            "Expire now",
            "Compact now",
            "Erase this key",
        },
        f"topics/{topic}/records": {"Write a record"},
        f"topics/{topic}/settings": {"Edit"},
        "groups/g": {"Reset offsets", "Delete group"},
        "cluster": {"Check for damage"},
    }
    changes = set().union(*views.values())
    for token in ("admin", "read"):
        page = new_page(http_credentials={"username": "any", "password": token})
        for view, controls in views.items():
            page.goto(f"http://{OTHER_NAME}:{api.port}/#/{view}")
            expect(rows(page).first).to_be_visible()
            shown = changes.intersection(page.get_by_role("button").all_text_contents())
            assert shown >= controls if token == "admin" else not shown, view
    page.goto(f"http://{OTHER_NAME}:{api.port}/#/topics/{topic}/settings")
    button(page, "What if retention.ms").click()
    shows(dialog(page), "would free nothing")
    expect(button(page, "Save")).to_be_hidden()
    assert api.send("GET", "/").status == 401
