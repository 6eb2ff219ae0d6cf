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
_ESCAPES = {"_": ".", "__": "_", "___": "-"}


def read_environment(environ: Mapping[str, str]) -> Iterator[Given]:
    for name, text in sorted(environ.items()):
        if name in _ALIASES:
            yield Given(_ALIASES[name], text, name)
        elif match := re.fullmatch(r"KAFKA_(?:CFG_)?(.+)", name):
            yield Given(
                re.sub("_{1,3}", lambda run: _ESCAPES[run[0]], match[1].lower()), text, name
            )
