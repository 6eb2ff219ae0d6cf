"""The broker and its cluster: health, replicas, transactions and access."""

import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from harness.batches import batch, now_ms
from harness.cluster import running_cluster
from harness.quotas import set_quota
from harness.segments import segment_file
from harness.transactions import Transactor
from tests.broker.admin.api import NO_RETENTION_CHECK, Api
from tests.broker.bucket.backing_up import TIERED, settings_for, tier_all
from tests.broker.cli.running import Commands
from tests.broker.damage.rig import flip
from tests.compat.console.pages import (
    button,
    column,
    dialog,
    link,
    shows,
)


def test_traffic_transactions_and_access(page, api, broker, client, topic):
    producer = Transactor(client).init().send(topic, b"open")
    set_quota(client, {"user": "ann"}, producer_byte_rate=2048)
    with ThreadPoolExecutor(1) as aside:  # Playwright has this thread's event loop
        aside.submit(Commands(broker), "users", "add", "ann", stdin="secret").result()
    page.goto(f"{api.url}/#/cluster")
    shows(page, "healthy", "(this one)", str(broker.data_dir), "Produce")
    shows(page.get_by_role("region", name="Open transactions"), producer.name, f"{topic}: 0")
    producer.abort()
    link(page, "Access").click()
    shows(page, "SCRAM-SHA", "ACLs are off", "user ann", "producer_byte_rate: 2 KiB/s")


def test_a_loss_and_a_pause_are_shown_until_they_are_ended(page, start_cordwood):
    broker = start_cordwood(NO_RETENTION_CHECK)
    api, client = Api(broker), broker.connect()
    topic = client.create_topic(config={"retention.ms": 1000})
    for value in (b"first", b"damaged", b"last"):
        client.produce(topic, value, value, timestamp=now_ms() - 60_000)
    api.post(f"topics/{topic}/roll")
    path = segment_file(broker.partition_dir(topic), 0)
    flip(path, path.read_bytes().index(b"damaged"))
    page.goto(f"{api.url}/#/cluster")
    button(page, "Pause cleanup").click()
    button(page, "Check for damage").click()
    shows(page, "offsets 2 to 3 are lost", "Cleanup is paused", "Unwell")

    page.goto(f"{api.url}/#/topics/{topic}")
    expect(page.locator(".mark", has_text="lost 2 to 3")).to_be_attached()
    button(page, "Accept the loss").click()
    button(page, "Accept").click()
    expect(link(page, "Unwell")).to_be_hidden()
    button(page, "Resume cleanup").click()
    shows(dialog(page), f"B of {topic}")
    button(page, "Resume").click()
    expect(page.get_by_text("Cleanup is paused")).to_be_hidden()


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
        for each in map(Api, cluster.brokers.values()):  # one coordinates, and none has all
            (group,) = each.get("groups?cluster=true")["groups"]
            assert [offset["lag"] for offset in group["offsets"]] == [2, 1]
            assert len(each.post("group/reset", id="g", to="earliest")["offsets"]) == 2
            assert len(each.get(f"topics/{topic}/records?order=newest")["records"]) == 3
        written = api.post(f"topics/{topic}/records", records=[{"value": "d", "partition": 1}])
        assert written["records"] == [{"partition": 1, "offset": 1}]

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


def test_the_bucket_shows_its_segments_and_its_last_point(page, start_cordwood, tmp_path):
    broker = start_cordwood(settings_for(url := (tmp_path / "bucket").as_uri()))
    client = broker.connect()
    client.produce(topic := client.create_topic(1, TIERED), b"tiered")
    tier_all(broker, topic)
    page.goto(f"{Api(broker).url}/#/topics/{topic}?segment=0-0")
    shows(page.locator(".why"), "only in the bucket")
    link(page.locator(".why"), "Records").click()
    expect(column(page, "Value")).to_have_text(["tiered"])
    page.goto(f"{Api(broker).url}/#/cluster")
    shows(backup := page.get_by_role("region", name="Backup"), url)
    expect(column(backup, "Last point (UTC)")).to_have_text(re.compile(r"\d\d:\d\d:\d\d"))
    expect(column(backup, "Age")).to_have_text(re.compile(r"\d+ s"))


@pytest.mark.long
def test_a_broker_that_is_down_leaves_the_rest_in_view(page, start_cordwood, tmp_path):
    with running_cluster(start_cordwood, tmp_path, 3, cuttable=False) as cluster:
        topic, api = cluster.create_topic((2,), (3,), (1,)), Api(cluster.brokers[1])
        cluster.create_topic((1, 3))
        records = [{"value": f"in {index}", "partition": index} for index in range(3)]
        api.post(f"topics/{topic}/records", records=records)
        cluster.brokers[3].kill()
        page.goto(f"{api.url}/#/cluster")
        shows(page, "2 of 3 running", "no leader", "broker 3 out of sync")
        page.goto(f"{api.url}/#/topics/{topic}/records")
        shows(page, "Partition 1 cannot be read")
        expect(column(page, "Value")).to_have_text(["in 0", "in 2"])
        answer = api.send("POST", f"topics/{topic}/records", {"records": records[:2]})
        assert (answer.status, [each["offset"] for each in answer.json["records"]]) == (
            503,
            [1, None],
        )
