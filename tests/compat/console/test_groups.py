"""Groups: members, lag, resets and deletion."""

import pytest
from confluent_kafka import Consumer
from playwright.sync_api import expect

from harness.client import unique_name
from harness.share import REJECT, RELEASE, ShareMember, new_share_group
from harness.transactions import committed_offset
from harness.waiting import wait_until
from tests.broker.admin.api import commit
from tests.compat.console.pages import button, column, dialog, field, link, reports, shows


@pytest.mark.parametrize("group", ["..", pytest.param("a/b?c#d%2F", marks=pytest.mark.long)])
def test_a_group_of_any_name_is_opened_reset_and_deleted(page, api, client, topic, group):
    client.produce(topic, *[b"x"] * 10)
    commit(client, group, topic, 4)
    page.goto(f"{api.url}/#/topics/{topic}/groups")
    link(page, group).click()
    expect(column(page, "Lag")).to_have_text(["6"])

    button(page, "Reset offsets").click()
    shows(dialog(page), "skip 0 offsets, and read 4 again")
    field(page, "Move to").select_option("latest")
    shows(dialog(page), "skip 6 offsets")
    assert committed_offset(client, group, topic) == 4
    client.produce(topic, b"after the preview")
    button(page, "Reset").click()
    reports(page, "Moved 1 offset")
    assert committed_offset(client, group, topic) == 10
    shows(page.locator(".trend"), "falling")

    button(page, "Delete group").click()
    shows(dialog(page), f"offsets in {topic} go for good")
    button(page, "Delete").click()
    reports(page, f"Deleted {group}.")
    assert committed_offset(client, group, topic) == -1


def test_lag_counts_a_partition_without_a_commit(page, api, client, create_topic):
    topic, group = create_topic(2), unique_name("group")
    client.produce(topic, b"a", b"b")
    client.produce(topic, b"c", b"d", b"e", partition=1)
    commit(client, group, topic, 1)
    page.goto(f"{api.url}/#/topics/{topic}/groups")
    expect(column(page, "Lag in this topic")).to_have_text(["4"])
    link(page, group).click()
    expect(column(page, "Offset")).to_have_text(["1", "none"])
    expect(column(page, "Lag")).to_have_text(["1", "3"])


@pytest.mark.long
def test_members_are_shown_and_keep_their_group_from_changes(page, api, broker, create_topic):
    topic, group = create_topic(3), unique_name("group")
    settings = {"group.id": group, "client.id": "worker-1", "group.protocol": "consumer"}
    with Consumer({"bootstrap.servers": broker.bootstrap, **settings}) as consumer:
        consumer.subscribe([topic])
        wait_until(lambda: consumer.poll(0.05) or consumer.assignment())
        page.goto(f"{api.url}/#/groups/{group}")
        shows(page.get_by_role("region", name="Members"), "worker-1", f"{topic}: 0\N{EN DASH}2")
        expect(column(page, "Offset")).to_have_text(["none"] * 3)
        button(page, "Delete group").click()
        shows(dialog(page), "It has 1 member")
        expect(button(page, "Delete")).to_be_disabled()


def test_a_queue_shows_its_figures_and_redrives(page, api, client, topic):
    letters = f"dlq.{topic}"
    client.create_topic(1, {"errors.deadletterqueue.group.enable": True}, name=letters)
    settings = {
        "errors.deadletterqueue.topic.name": letters,
        "cordwood.share.retry.backoff.ms": 60_000,
    }
    group = new_share_group(client, settings)
    client.produce(topic, *[b"job"] * 6)
    member = ShareMember(client, group, topic).join()
    member.take()
    assert not member.acknowledge((0, 0, REJECT), (1, 2, RELEASE))
    client.produce(topic, *[b"later"] * 4)
    page.goto(f"{api.url}/#/queues")
    field(page, "Filter queues").fill(group)
    for title, count in {"Waiting": 4, "In flight": 3, "Backing off": 2, "Dead": 1}.items():
        expect(column(page, title)).to_have_text([str(count)])

    page.goto(f"{api.url}/#/groups/{group}")  # as a segment that it holds links to it
    shows(page, "has 1 letter to redrive")
    button(page, "Redrive").click()
    button(page, "Send back").dblclick()
    reports(page, "Sent 1 record back.")
    expect(column(page, "Waiting")).to_have_text(["5"])
