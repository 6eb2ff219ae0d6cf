"""Putting two replies into the same terms, and finding where they differ."""

import re
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import asdict

from tests.compat.differential.generators import Draft
from tests.support.batches import now_ms, read_batches

STARTED_MS = now_ms()
ABSENT = "absent"

# Fields that hold something each broker makes up for itself.
_MADE_UP = re.compile(r"topic_id|producer_id|member_id|leader$|cluster_id|^port$|log_dir")
_TIMES = re.compile(r"timestamp|(append|start)_time_ms")
# Fields that tell one entry of a list from its neighbours.
_IDENTITY = (
    *("name", "topic", "topic_name", "resource_type", "resource_name", "key", "user", "api_key"),
    *("group_id", "transactional_id", "member_id", "producer_id", "topic_id", "mechanism"),
    *("partition", "partition_index", "index", "first_offset"),
)
_IN_ORDER = ("records", "synonyms")  # elsewhere Kafka's order is mostly that of a hash table


class Difference(NamedTuple):
    path: str  # such as `topics[name=a].error_code`
    ours: Any
    kafkas: Any

    @property
    def field(self):
        """The path without its subscripts."""
        return re.sub(r"\[.*?\]", "", self.path)


def translated(value, aliases, field=""):
    """A copy of a message with the other broker's ids, and with its batches built."""
    if isinstance(value, Struct):
        copy = type(value)(**{k: translated(v, aliases, k) for k, v in asdict(value).items()})
        return copy.build() if isinstance(copy, Draft) else copy
    if isinstance(value, list):
        return [translated(item, aliases, field) for item in value]
    if kind := _MADE_UP.search(field):
        return aliases.get((kind[0].replace("leader", "member_id"), value), value)
    return value


def plain(value, aliases, field=""):
    """Dictionaries and lists, with batches opened and with the brokers' clock readings evened."""
    if isinstance(value, memoryview):
        value = [_opened(each) for each in read_batches(value)]
    if isinstance(value, Struct):
        value = asdict(value)
    if isinstance(value, dict):
        return {name: plain(item, aliases, name) for name, item in value.items()}
    if isinstance(value, list):
        return [plain(item, aliases, field) for item in value]
    if _TIMES.search(field) and value >= STARTED_MS:
        return "now"
    return translated(value, aliases, field)


def _opened(batch):
    names = ("base_offset", "last_offset", "leader_epoch", "attributes", "max_timestamp")
    names += ("producer_id", "producer_epoch", "base_sequence")
    header = {name: getattr(batch.header, name) for name in names}
    return header | {"records": [record._asdict() for record in batch.records]}


def differences(ours, kafkas, path=""):
    if isinstance(ours, list) and isinstance(kafkas, list):
        ours, kafkas = _by_identity(ours, path), _by_identity(kafkas, path)
    if isinstance(ours, dict) and isinstance(kafkas, dict):
        for name in ours | kafkas:
            step = name if name.startswith("[") or not path else f".{name}"
            yield from differences(ours.get(name, ABSENT), kafkas.get(name, ABSENT), path + step)
    elif ours != kafkas:
        yield Difference(path, ours, kafkas)


def _by_identity(items, path):
    entries = {}
    for position, item in enumerate(items):
        if path.endswith(_IN_ORDER):
            label = str(position)
        elif isinstance(item, dict):
            label = " ".join(_text(item[name]) for name in _IDENTITY if name in item)
        else:
            label = _text(item)
        while f"[{label}]" in entries:
            label += " again"
        entries[f"[{label}]"] = item
    return entries


def _text(value):
    return value.hex() if isinstance(value, bytes) else str(value)
