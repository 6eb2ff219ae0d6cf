import subprocess
import sys

from harness.processes import REPOSITORY


def test_a_plain_broker_loads_no_security_code():
    script = "import sys, broker.server; print(*sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=REPOSITORY, text=True)
    loaded = {each for each in printed.split() if each.startswith(("broker.security.", "crypto"))}
    assert loaded - {"broker.security.exposure", "broker.security.status"} == {
        "broker.security.access"
    }


def test_a_single_node_loads_neither_etcd_nor_http_code():
    script = "import sys, broker.server; print(*sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=REPOSITORY, text=True)
    assert not [each for each in printed.split() if each.startswith(("broker.cluster", "aiohttp"))]


def test_a_broker_without_a_schema_registry_loads_only_its_switch():
    script = "import sys, broker.server; print(*sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=REPOSITORY, text=True)
    loaded = [each for each in printed.split() if each.startswith("broker.registry.")]
    assert loaded == ["broker.registry.switch"]


def test_the_delivery_of_share_groups_is_not_loaded_until_one_is_used():
    modules = "broker.server, broker.admin.routes.metrics, broker.admin.routes.queues"
    script = f"import sys, {modules}; print(*sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=REPOSITORY, text=True)
    loaded = [each for each in printed.split() if each.startswith("broker.coordinators.share.")]
    assert loaded == ["broker.coordinators.share.coordinator"]
