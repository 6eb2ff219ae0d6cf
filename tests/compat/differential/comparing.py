"""Putting two replies into the same terms, and finding where they differ."""

import re
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import asdict

from harness.batches import now_ms, read_batches
from protocol.uuids import ZERO_UUID
from tests.compat.differential.batch_specs import BatchSpec

STARTED_MS = now_ms()
ABSENT = "absent"

# Fields that hold something each broker makes up for itself.
_MADE_UP = re.compile(
    r"topic_id|producer_id|session_id|member_id|leader$|cluster_id|^port$|log_dir"
)
_TIMES = re.compile(r"timestamp|(append|start)_time_ms")
_IDENTITY = (
    *("name", "topic", "topic_name", "resource_type", "resource_name", "key", "user", "api_key"),
    *("group_id", "transactional_id", "member_id", "producer_id", "topic_id", "mechanism"),
    *("partition", "partition_index", "partition_id", "index", "first_offset"),
    *("entity", "entity_type", "entity_name"),
)
_PARTITION_LISTS = ("partitions", "partition_responses", "results_by_partition")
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
        return copy.build() if isinstance(copy, BatchSpec) else copy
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
        fields = {name: plain(item, aliases, name) for name, item in value.items()}
        if "acquired_records" in fields:
            return _with_each_acquired(fields)
        return _with_relevant_aborts(fields) if "aborted_transactions" in fields else fields
    if isinstance(value, list):
        return _regrouped([plain(item, aliases, field) for item in value])
    if _TIMES.search(field) and value >= STARTED_MS:
        return "now"
    return translated(value, aliases, field)


def _with_relevant_aborts(fetched):
    """Kafka also lists transactions that begin after the records that it sends."""
    last = max((each["last_offset"] for each in fetched["records"]), default=-1)
    aborts = [
        each for each in fetched["aborted_transactions"] or () if each["first_offset"] <= last
    ]
    return fetched | {"aborted_transactions": aborts}


def _with_each_acquired(fetched):
    """Kafka splits ranges where it once did, and can send batches of which nothing is acquired."""
    counts = {
        f"[{offset}]": each["delivery_count"]
        for each in fetched["acquired_records"]
        for offset in range(each["first_offset"], each["last_offset"] + 1)
    }
    records = [record for batch in fetched["records"] for record in batch["records"]]
    records = [record for record in records if f"[{record['offset']}]" in counts]
    return fetched | {"acquired_records": counts, "records": records}


def _regrouped(items):
    """One entry for each topic that has partitions, with each distinct answer once."""
    topics, rest = {}, []
    for item in items:
        lists = [name for name in _PARTITION_LISTS if isinstance(item, dict) and name in item]
        if not lists or "error_code" in item:
            rest.append(item)
            continue
        for answer in item[lists[0]]:
            answers = topics.setdefault(label(item), item | {lists[0]: []})[lists[0]]
            if answer not in answers:
                answers.append(answer)
    return rest + list(topics.values())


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
        key = str(position) if path.endswith(_IN_ORDER) else label(item)
        while f"[{key}]" in entries:
            key += " again"
        entries[f"[{key}]"] = item
    return entries


def label(item):
    """What tells an entry of a list from its neighbours."""
    if isinstance(item, Struct):
        item = asdict(item)
    if isinstance(item, dict):
        return " ".join(label(item[n]) for n in _IDENTITY if item.get(n, ZERO_UUID) != ZERO_UUID)
    if isinstance(item, list):
        return " ".join(sorted(map(label, item)))
    return item.hex() if isinstance(item, bytes) else str(item)
