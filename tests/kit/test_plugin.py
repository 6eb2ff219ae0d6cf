"""The pytest plugin, in projects that have their own `broker`, `protocol` and `storage`."""

from tests.kit.projects import assert_passes, outcomes, run_pytest, write


def test_each_test_gets_an_empty_broker_and_a_failure_gets_its_log(tmp_path):
    tests = """
        import pytest
        import broker, protocol, storage

        addresses = []

        @pytest.mark.parametrize("turn", range(2))
        def test_empty(cordwood_broker, turn):
            cordwood_broker.create_topic("earlier")
            assert len(cordwood_broker.explain("earlier")["partitions"]) == 3
            addresses.append(cordwood_broker.bootstrap_servers)
            assert broker.OWNER == protocol.OWNER == storage.OWNER == "the user"

        @pytest.mark.asyncio
        async def test_fails(cordwood_broker):
            addresses.append(cordwood_broker.bootstrap_servers)
            cordwood_broker.create_topic("in-the-" + "log")
            cordwood_broker.kill()
            assert False

        def test_after_a_crash(cordwood_broker):
            assert len(set(addresses)) == 1
            cordwood_broker.create_topic("earlier")

        @pytest.mark.parametrize("cordwood_config", [{"num.partitions": 2}])
        def test_other_settings(cordwood_broker):
            cordwood_broker.create_topic("earlier")
            assert len(cordwood_broker.explain("earlier")["partitions"]) == 2
    """
    ini = "[pytest]\ncordwood_config =\n  num.partitions = 3\n"
    output = run_pytest(write(tmp_path, {"test_it.py": tests, "pytest.ini": ini}))
    assert outcomes(output) == {"passed": 4, "failed": 1}, output
    _, log = output.split("Captured log of cordwood_broker")
    assert '"topic": "in-the-log"' in log and "earlier" not in log


def test_unused_it_loads_and_starts_nothing(tmp_path):
    test = """
        import sys

        def test_it():
            loaded = {name for name in sys.modules if name.startswith("cordwood")}
            assert loaded == {"cordwood", "cordwood.pytest_plugin"}
    """
    assert_passes(write(tmp_path, {"test_it.py": test}))
