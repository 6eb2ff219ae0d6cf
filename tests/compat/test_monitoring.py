"""The alert rules and the dashboard, with a real Prometheus that watches a cluster."""

import json
import re
import signal
import subprocess
import time
import urllib.request
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlencode

import pytest

from broker.security.access import Operation, Resource
from harness.batches import batch
from harness.certificates import Identity
from harness.client import produce_request
from harness.cluster import running_cluster
from harness.processes import LOOPBACK, Child, free_port
from harness.quotas import set_quota
from harness.transactions import GROUP_KEY, find_coordinator
from harness.waiting import wait_until
from protocol.messages.create_acls import CreateAclsRequest
from tests.blackbox.security.secured import AUTHORIZER, acl
from tests.broker.admin.api import Api, commit
from tests.compat.clients.toolchains import require

pytestmark = pytest.mark.cordwood_only("our own metrics")

ROOT = Path(__file__).parents[2]
RULES = ROOT / "config/monitoring/alerts.yaml"
DASHBOARD = ROOT / "config/monitoring/dashboard.json"
VARIABLES = {"$job": "cordwood", "$instance": ".*", "$__rate_interval": "1m"}
TOKEN = "only-for-metrics"
AS_PROMETHEUS = {"Authorization": f"Bearer {TOKEN}"}


def promtool(*arguments, text=None):
    require("promtool")
    ran = subprocess.run(["promtool", *arguments], input=text, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr


@pytest.fixture
def cluster(start_cordwood, tmp_path):
    """It has done all that a metric needs in order to exist."""
    require("etcd")
    settings = {
        "cordwood.admin.metrics.token": TOKEN,
        "offsets.topic.num.partitions": 1,
        "authorizer.class.name": AUTHORIZER,
        "allow.everyone.if.no.acl.found": True,
        "inter.broker.listener.name": "PLAINTEXT",
        "ssl.keystore.location": Identity(tmp_path, "CN=ends tomorrow").pem_file(),
    }

    def start(settings, started):
        broker = start_cordwood(settings, started=started)
        broker.settings["listeners"] += f",SSL://{LOOPBACK}:{free_port()}"
        return broker

    with running_cluster(start, tmp_path, 2, settings, cuttable=False) as cluster:
        topic, first = cluster.create_topic([1, 2]), cluster.brokers[1]
        client = first.connect()
        client.produce(topic, b"a", b"b")
        find_coordinator(client, "group", GROUP_KEY)
        coordinator = cluster.brokers[cluster.wait_for("__consumer_offsets").leader_id]
        commit(coordinator.connect(), "group", topic, 1)
        Api(first).send("GET", "/metrics", headers={"Authorization": "Bearer misspelt"})
        set_quota(client, {"client-id": None}, producer_byte_rate=5000)
        wait_until(lambda: client.call(produce_request(topic, batch(bytes(5000)))).throttle_time_ms)
        client = first.connect()
        client.call(CreateAclsRequest([acl("another", Operation.READ, Resource.TOPIC, "theirs")]))
        client.try_list_offset("theirs", -1)
        yield cluster


@pytest.fixture
def ask(cluster, tmp_path):
    """Calls the API of a Prometheus that scrapes the cluster."""
    require("prometheus")
    job = {
        "job_name": "cordwood",
        "authorization": {"credentials": TOKEN},
        "static_configs": [
            {"targets": [f"{LOOPBACK}:{Api(each).port}" for each in cluster.brokers.values()]}
        ],
    }
    every = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    config = {"global": every, "rule_files": [str(RULES)], "scrape_configs": [job]}
    (file := tmp_path / "prometheus.json").write_text(json.dumps(config))
    address = f"{LOOPBACK}:{free_port()}"
    options = [f"--web.listen-address={address}", f"--storage.tsdb.path={tmp_path / 'samples'}"]
    child = Child(["prometheus", f"--config.file={file}", *options], tmp_path / "prometheus.log")
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(path, **arguments):
        with opener.open(f"http://{address}/api/v1/{path}?{urlencode(arguments)}") as reply:
            return json.load(reply)["data"]

    def has_scraped_twice():
        with suppress(OSError):
            return len(ask("query", query="count_over_time(cordwood_info[1m]) > 1")["result"]) == 2

    try:
        wait_until(has_scraped_twice, "Prometheus to scrape")
        yield ask
    finally:
        child.end(signal.SIGKILL)


def test_each_rule_fires_when_it_should():
    promtool("check", "rules", "--lint-fatal", RULES)
    promtool("test", "rules", cases := Path(__file__).with_name("alerts.yaml"))
    assert set(re.findall(r"alert: (\w+)", RULES.read_text())) <= set(
        re.findall(r"\w+", cases.read_text())
    )


def test_prometheus_answers_the_dashboard_and_raises_alerts(cluster, ask):
    text = Api(cluster.brokers[1]).send("GET", "/metrics", headers=AS_PROMETHEUS).body.decode()
    promtool("check", "metrics", text=text)
    names = re.findall(r"# TYPE cordwood_(\w+)", text)
    manual = (ROOT / "docs/monitoring.md").read_text()
    assert [name for name in names if f"`{name}`" not in manual] == []

    def alerts():
        return {each["labels"]["alertname"] for each in ask("alerts")["alerts"]}

    wait_until(lambda: "CordwoodCertificateExpiring" in alerts())
    assert not alerts() & {"CordwoodDown", "CordwoodUnwell", "CordwoodOfflinePartitions"}
    cluster.create_topic([2])
    cluster.brokers[2].stop()
    expected = {"CordwoodDown", "CordwoodOfflinePartitions", "CordwoodUnderMinIsr"}
    wait_until(lambda: alerts() >= expected, "the alerts")

    known = set(ask("label/__name__/values"))
    assert set(re.findall(r"cordwood_\w+", RULES.read_text())) <= known
    for panel in json.loads(DASHBOARD.read_text())["panels"]:
        for target in panel["targets"]:
            query = re.sub(r"\$\w+", lambda name: VARIABLES[name[0]], target["expr"])
            end = time.time()
            series = ask("query_range", query=query, start=end - 60, end=end, step=0.5)["result"]
            assert series, query
            for label in re.findall(r"{{(\w+)}}", target.get("legendFormat", "")):
                assert label in series[0]["metric"], query
