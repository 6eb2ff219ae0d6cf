import pytest

from broker.config.loading import load
from harness.certificates import Identity


@pytest.fixture
def authority(tmp_path):
    return Identity(tmp_path, "CN=Test authority")


@pytest.fixture
def configure():
    """`configure(protocol, settings)` gives the StaticConfig and its one endpoint."""

    def configured(protocol, settings):
        static = load(None, {"listeners": f"{protocol}://localhost:0"} | settings, {})
        return static, static.settings.endpoints[0]

    return configured
