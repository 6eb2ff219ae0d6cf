"""The two brokers, set up alike."""

import subprocess
from pathlib import Path

from bench.measure import Round
from harness.brokers import BrokerProcess, Cordwood, Kafka
from harness.processes import LOOPBACK, free_port

NAMES = (Cordwood.name, Kafka.name)

# What kafka-server-start.sh passes.
SERVER_JVM = (
    "-Xms1G",
    "-Xmx1G",
    "-XX:+UseG1GC",
    "-XX:MaxGCPauseMillis=20",
    "-XX:InitiatingHeapOccupancyPercent=35",
    "-XX:+ExplicitGCInvokesConcurrent",
    "-XX:MaxInlineLevel=15",
)
# These only shorten waits. Validation and durability keep their defaults.
SETTINGS = {
    "group.initial.rebalance.delay.ms": 0,
    "log.cleaner.backoff.ms": 50,
    "log.segment.delete.delay.ms": 200,
}


def prepare(name: str, home: Path, scale: float, *, tls: bool) -> Round:
    """A broker that is yet to be started, and the way to it."""
    broker: BrokerProcess = (
        Kafka(home, SETTINGS, SERVER_JVM) if name == Kafka.name else Cordwood(home, SETTINGS)
    )
    if not tls:
        return Round(broker, scale, (broker.host, broker.port))
    port, keystore = free_port(), _self_signed(home / "keystore.pem")
    broker.settings |= {
        "listeners": f"{broker.settings['listeners']},SSL://{broker.host}:{port}",
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SSL:SSL",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": keystore,
    }
    return Round(broker, scale, (broker.host, port), keystore)


def _self_signed(path: Path) -> Path:
    """A key and its certificate, in one file."""
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=bench"]
    names = ["-addext", f"subjectAltName=IP:{LOOPBACK}"]
    key = path.with_suffix(".key")
    done = subprocess.run([*request, *names, "-keyout", str(key)], check=True, capture_output=True)
    path.write_bytes(key.read_bytes() + done.stdout)
    return path
