"""Settings from the variables that other Kafka images take, and from the files beneath them."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from broker.config import docker_images
from broker.config.given import Given
from broker.config.properties import read_properties

KAFKAS_DEFAULT_LISTENERS = "PLAINTEXT://:9092"

_ALIASES = {
    "CLUSTER_ID": "cordwood.cluster.id",
    "KAFKA_CLUSTER_ID": "cordwood.cluster.id",
    "KAFKA_KRAFT_CLUSTER_ID": "cordwood.cluster.id",
    "KAFKA_CFG_CLUSTER_ID": "cordwood.cluster.id",
    "KAFKA_LOGS_DIRS": "log.dirs",
}
_NO_SETTING = (
    # For the JVM, or for those images' scripts.
    r"KAFKA_((.*_)?OPTS|(JMX|LOG4J|TOOLS)_.*|VERSION|HOME|DEBUG|ENABLE_KRAFT|CREATE_TOPICS_SEPARATOR)"
    r"|KAFKA_(CONTROLLER_(USER|PASSWORD)|CLIENT_(LISTENER(_NAME)?|SASL_MECHANISMS?))"
    # What Kubernetes injects for each service whose name starts with "kafka".
    r"|KAFKA_(.*_)?(SERVICE_HOST|SERVICE_PORT(_.*)?|PORT_\d+_(TCP|UDP)(_.*)?)"
)
_ESCAPES = {"_": ".", "__": "_", "___": "-"}


def read_sources(file: Path | None, environ: Mapping[str, str]) -> list[Given]:
    """Of two values for a key, the later wins. Raises StartupError."""
    given = list(read_properties(file)) if file else []
    if environ:
        if mounted := docker_images.mounted_settings_file():
            given += read_properties(mounted)
        given += docker_images.jaas_file(environ.get("KAFKA_OPTS", ""))
    if all(each.text == KAFKAS_DEFAULT_LISTENERS for each in given if each.key == "listeners"):
        given += _implied_listeners(environ)
    return [*given, *read_environment(environ)]


def read_environment(environ: Mapping[str, str]) -> Iterator[Given]:
    """Where two variables name one key, the one with KAFKA_CFG_ comes last, and wins."""
    for name in sorted(environ, key=lambda name: (name.startswith("KAFKA_CFG_"), name)):
        text = environ[name]
        if name in _ALIASES:
            yield Given(_ALIASES[name], text, name)
        elif name == "KAFKA_CREATE_TOPICS":
            if separators := environ.get("KAFKA_CREATE_TOPICS_SEPARATOR"):
                text = re.sub(f"[{re.escape(separators)}]", ";", text) + ";"
            yield Given("cordwood.create.topics", text, name)
        elif match := re.fullmatch(r"KAFKA_(?:CFG_)?(.+)", name):
            injected = name.endswith("_PORT") and text.startswith(("tcp://", "udp://"))
            if not injected and not re.fullmatch(_NO_SETTING, name):
                key = re.sub("_{1,3}", lambda run: _ESCAPES[run[0]], match[1].lower())
                yield Given(key, text, name)


def _implied_listeners(environ: Mapping[str, str]) -> Iterator[Given]:
    """Apache's and Confluent's images listen on each advertised port, unless told otherwise."""
    name = "KAFKA_ADVERTISED_LISTENERS"
    if text := environ.get(name, "").strip():
        yield Given("listeners", re.sub(r"://[^,]*:", "://:", text), name)
    elif not environ.keys() & {"KAFKA_LISTENERS", "KAFKA_CFG_LISTENERS"}:
        yield from _host_and_port(environ)


def _host_and_port(environ: Mapping[str, str]) -> Iterator[Given]:
    """How a listener was described before Kafka had `listeners`."""
    port = environ.get("KAFKA_PORT", "")
    if port.isdecimal():
        yield Given("listeners", f"PLAINTEXT://:{port}", "KAFKA_PORT")
    if host := environ.get(name := "KAFKA_ADVERTISED_HOST_NAME", "").strip():
        port = environ.get("KAFKA_ADVERTISED_PORT") or "0"  # 0 is the listener's
        yield Given("advertised.listeners", f"PLAINTEXT://{host}:{port}", name)
