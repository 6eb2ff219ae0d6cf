import subprocess
import sys

import pytest

from harness.batches import batch
from harness.client import produce_request, succeeded
from harness.processes import REPOSITORY
from harness.quotas import set_quota
from tests.blackbox.groups.test_settings import GROUP, OWN, SESSION
from tests.blackbox.test_backup import admin_of, back_up
from tests.blackbox.test_configs import SET, edit, settled
from tests.blackbox.test_restore import restore
from tests.broker.admin.api import Api


def test_a_broker_without_quotas_loads_only_the_switch():
    script = "import sys, broker.server; print(*sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=REPOSITORY, text=True)
    prefixes = ("broker.quotas.", "broker.requests.throttle")
    assert [each for each in printed.split() if each.startswith(prefixes)] == [
        "broker.quotas.switch"
    ]


@pytest.mark.cordwood_only("our metrics")
def test_a_quota_is_in_a_backup_and_its_throttling_is_counted(start_broker, tmp_path):
    broker = start_broker()
    topic = (client := broker.connect()).create_topic()
    set_quota(client, {"user": None}, producer_byte_rate=1)
    succeeded(edit(client, GROUP, "billing", (SESSION, SET, "50000")))
    assert back_up(admin_of(broker), tmp_path / "backup").exit_code == 0
    restore(tmp_path / "backup", tmp_path / "restored")
    broker = start_broker({"log.dirs": tmp_path / "restored"})
    settled(client := broker.connect(), GROUP, "billing", SESSION, "50000", OWN)
    reply = client.call(produce_request(topic, batch(b"x" * 100)), 9)

    lines = Api(broker).send("GET", "/metrics").body.decode().splitlines()
    metrics = dict(line.rsplit(" ", 1) for line in lines if line.startswith("cordwood_throttle"))
    label = '{quota="producer_byte_rate"}'
    assert metrics[f"cordwood_throttled_total{label}"] == "1.0"
    told = pytest.approx(reply.throttle_time_ms / 1000, abs=0.001)
    assert float(metrics[f"cordwood_throttled_seconds_total{label}"]) == told
