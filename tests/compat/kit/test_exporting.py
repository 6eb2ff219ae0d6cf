"""The plugin's ini options, alone and under pytest-xdist."""

import pytest

from tests.kit.projects import assert_passes, run_pytest, write

pytestmark = pytest.mark.cordwood_only("our test kit")


def test_each_worker_has_its_own_brokers(tmp_path):
    files = {
        "pytest.ini": "[pytest]\ncordwood_export = SERVERS\n",
        "conftest.py": "import os; os.environ['SEEN'] = os.environ['SERVERS']",
        "test_it.py": """
            import os, pathlib, pytest

            @pytest.mark.parametrize("turn", range(3))
            def test_it(cordwood_broker, cordwood_session_broker, turn):
                assert os.environ["SEEN"] == cordwood_session_broker.bootstrap_servers
                for kit in (cordwood_broker, cordwood_session_broker):
                    pathlib.Path(f"{kit.bootstrap_servers}.used").write_text(str(kit.data_dir))
                cordwood_broker.create_topic("same")
                cordwood_session_broker.create_topic(f"turn-{turn}")
        """,
    }
    assert assert_passes(write(tmp_path, files), "-pxdist.plugin", "-n2", "--dist=each") == 6
    directories = [tmp_path / used.read_text() for used in tmp_path.glob("*.used")]
    assert len(directories) == 4 and not any(each.exists() for each in directories)


def test_the_address_is_exported_before_conftest_and_never_reset(tmp_path):
    files = {
        "pytest.ini": """
            [pytest]
            cordwood_config = num.partitions=2
            cordwood_export =
                KAFKA_BOOTSTRAP_SERVERS
                BUS = kafka://{bootstrap_servers}?admin={admin_url}&schemas={registry_url}
        """,
        "app.py": "import os; SERVERS, BUS = map(os.getenv, ['KAFKA_BOOTSTRAP_SERVERS', 'BUS'])",
        "conftest.py": "import app",
        "test_it.py": """
            import app

            def test_first(cordwood_session_broker):
                kit = cordwood_session_broker
                assert app.SERVERS == kit.bootstrap_servers
                query = f"admin={kit.admin_url}&schemas={kit.registry_url}"
                assert app.BUS == f"kafka://{kit.bootstrap_servers}?{query}"
                kit.create_topic("kept")

            def test_second(cordwood_session_broker):
                assert len(cordwood_session_broker.explain("kept")["partitions"]) == 2
        """,
    }
    assert assert_passes(write(tmp_path, files)) == 2


@pytest.mark.parametrize(
    ("option", "complaint"),
    [("cordwood_config=num.partitions", "takes key=value"), ("cordwood_export=A B", "one NAME")],
)
def test_a_mistyped_option_is_named(tmp_path, option, complaint):
    assert complaint in run_pytest(tmp_path, "-ocordwood_export=SERVERS", f"-o{option}")
