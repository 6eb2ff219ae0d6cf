"""Creating, finding, growing and deleting topics."""

from playwright.sync_api import expect

from harness.client import unique_name
from tests.broker.admin.api import commit
from tests.compat.console.pages import button, column, dialog, field, link, reports, rows, shows


def test_a_topics_life(page, api, client):
    name, group = unique_name("Orders"), unique_name("group")
    page.goto(api.url)
    button(page, "Create a topic").click()
    field(page, "Name").fill("no spaces")
    button(page, "Create").click()
    shows(dialog(page).get_by_role("alert"), "no spaces")
    field(page, "Name").fill(name)
    field(page, "Partitions").fill("2")
    field(page, "Cleanup").select_option("compact")
    field(page, "Other settings, one on a line").fill("segment.ms = 60000\n")
    button(page, "Create").dblclick()
    reports(page, f"Created {name} with 2 partitions")
    assert api.get(f"topics/{name}")["config"] == {
        "cleanup.policy": "compact",
        "segment.ms": "60000",
    }

    commit(client, group, name, 0)
    button(page, "Add partitions").click()
    field(page, "Partitions in all").fill("3")
    button(page, "Add").click()
    link(page, "Partitions").click()
    expect(rows(page)).to_have_count(3)

    button(page, "Delete topic").click()
    shows(dialog(page), "3 partitions goes for good", group)
    expect(button(page, "Delete")).to_be_disabled()
    field(page, "Type the topic's name to confirm").fill(name)
    button(page, "Delete").click()
    reports(page, f"Deleted {name}")
    assert api.send("GET", f"topics/{name}").status == 404


def test_a_list_is_filtered_in_any_case_and_sorted_by_the_address(page, api):
    stem = unique_name("Mixed")
    for count in (2, 10, 1):
        api.post("topics", name=f"{stem}-{count}", partitions=count)
    page.goto(api.url)
    field(page, "Filter topics").press_sequentially(stem.swapcase())
    expect(rows(page)).to_have_count(3)
    button(page, "Partitions").click()
    expect(column(page, "Partitions")).to_have_text(["10", "2", "1"])
    button(page, "Topic").click()
    page.reload()
    expect(column(page, "Partitions")).to_have_text(["1", "2", "10"])
    field(page, "Filter topics").fill("no such")
    shows(page, "Nothing matches")


def test_a_topic_that_is_created_again_is_told_from_the_old_one(page, api, client, topic):
    client.produce(topic, *[b"old"] * 60)
    page.goto(f"{api.url}/#/topics/{topic}/records")
    link(page, "Older").first.click()
    expect(rows(page)).to_have_count(10)
    client.delete_topic(topic)
    shows(page, "This topic has been deleted")
    expect(rows(page)).to_have_count(0)
    api.post("topics", name=topic)
    client.produce(topic, b"new")
    shows(page, "deleted and created again")
    button(page, "Search").click()
    expect(column(page, "Value")).to_have_text(["new"])
