"""Settings from the variables that other Kafka images take."""

import re
from collections.abc import Iterator, Mapping

from broker.config.given import Given

_ALIASES = {
    "CLUSTER_ID": "cordwood.cluster.id",
    "KAFKA_CLUSTER_ID": "cordwood.cluster.id",
    "KAFKA_KRAFT_CLUSTER_ID": "cordwood.cluster.id",
    "KAFKA_CREATE_TOPICS": "cordwood.create.topics",
}
_NO_SETTING = (
    # For the JVM, or for those images' scripts.
    r"KAFKA_((.*_)?OPTS|(JMX|LOG4J|TOOLS)_.*|VERSION|HOME|DEBUG|ENABLE_KRAFT)"
    # What Kubernetes injects for each service whose name starts with "kafka".
    r"|KAFKA_(.*_)?(SERVICE_HOST|SERVICE_PORT(_.*)?|PORT_\d+_(TCP|UDP)(_.*)?)"
)
_ESCAPES = {"_": ".", "__": "_", "___": "-"}
_JAAS_FILE = "java.security.auth.login.config"


def read_environment(environ: Mapping[str, str]) -> Iterator[Given]:
    """Where two variables name one key, the one with KAFKA_CFG_ comes last, and wins."""
    for name in sorted(environ, key=lambda name: (name.startswith("KAFKA_CFG_"), name)):
        text = environ[name]
        if name in _ALIASES:
            yield Given(_ALIASES[name], text, name)
        elif name == "KAFKA_OPTS" and _JAAS_FILE in text:
            yield Given(_JAAS_FILE, text, name)
        elif match := re.fullmatch(r"KAFKA_(?:CFG_)?(.+)", name):
            injected = name.endswith("_PORT") and text.startswith(("tcp://", "udp://"))
            if not injected and not re.fullmatch(_NO_SETTING, name):
                key = re.sub("_{1,3}", lambda run: _ESCAPES[run[0]], match[1].lower())
                yield Given(key, text, name)


def implied_listeners(environ: Mapping[str, str]) -> Iterator[Given]:
    """Apache's and Confluent's images listen on each advertised port, unless told otherwise."""
    name = "KAFKA_ADVERTISED_LISTENERS"
    if text := environ.get(name, "").strip():
        yield Given("listeners", re.sub(r"://[^,]*:", "://:", text), name)
