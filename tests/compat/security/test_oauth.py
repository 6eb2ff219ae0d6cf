"""Java's client with a token, and with logins so short that it must renew them."""

import javaproperties
import pytest

from harness.issuer import MODULE, Issuer
from harness.kafka import run_tool
from tests.blackbox.security.secured import Secured
from tests.blackbox.security.test_oauth import oauth_settings
from tests.compat.clients.toolchains import require


@pytest.mark.long
def test_javas_producer_logs_in_again(start_broker, tmp_path, monkeypatch):
    require("java", "mvn")
    issuer = Issuer(tmp_path)
    (token := tmp_path / "token").write_text(issuer.token("admin"))
    allowed = f"{token.as_uri()},{issuer.file.as_uri()}"
    monkeypatch.setenv(
        "JAVA_TOOL_OPTIONS", f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={allowed}"
    )
    settings = oauth_settings(issuer) | {"connections.max.reauth.ms": 1500}
    with Secured(start_broker, tmp_path, settings) as secured:
        topic = secured.admin.create_topic()
        client = {
            "bootstrap.servers": secured.address("SASL"),
            "security.protocol": "SASL_PLAINTEXT",
            "sasl.mechanism": "OAUTHBEARER",
            "sasl.jaas.config": f"{MODULE};",
            "sasl.login.callback.handler.class": (
                "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginCallbackHandler"
            ),
            "sasl.oauthbearer.token.endpoint.url": token.as_uri(),
        }
        (file := tmp_path / "client.properties").write_text(javaproperties.dumps(client))
        load = f"--topic {topic} --num-records 400 --record-size 9 --throughput 100 --print-metrics"
        printed = run_tool("ProducerPerformance", *load.split(), "--command-config", file).stdout
        assert len(secured.admin.values(topic)) == 400

    def total(name):
        (line,) = (
            each for each in printed.splitlines() if f"producer-metrics:{name}-total" in each
        )
        return float(line.split()[-1])

    assert total("successful-reauthentication") >= 1
    assert total("failed-reauthentication") == total("record-retry") == 0
