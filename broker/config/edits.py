"""Changes to the overrides of a topic, a group or a broker. Each function raises KafkaError."""

from collections.abc import Mapping, Sequence
from enum import IntEnum

from msgspec import Struct

from broker.config import inert_keys, security_keys
from broker.config.effective import EffectiveConfig, check_value, is_live
from broker.config.group_keys import GROUP_KEYS
from broker.config.kinds import split_list
from broker.config.listeners import Conflict
from broker.config.settings import DECLARED, check_together
from broker.config.topic_keys import TOPIC_KEYS
from protocol.errors import ErrorCode, KafkaError

MAX_KEYS = 1000  # of one resource

# The lists that can be appended to, and what each starts from. As in Kafka, that is the built-in
# default, not the value in force.
_BROKER_LISTS = {key: d.default for key, d in DECLARED.items() if isinstance(d.default, tuple)}
_TOPIC_LISTS = {
    key: default
    for key, each in TOPIC_KEYS.items()
    if isinstance(
        default := each.defaults[0].default if each.defaults else each.fixed_default, tuple
    )
}


class Action(IntEnum):
    """As IncrementalAlterConfigs numbers them."""

    SET = 0
    DELETE = 1
    APPEND = 2
    SUBTRACT = 3


class Edit(Struct, frozen=True):
    key: str
    value: str | None
    action: int = Action.SET


def check_edits(edits: Sequence[Edit]) -> None:
    """What can be told without knowing what they are applied to."""
    if len(edits) > MAX_KEYS:
        raise _invalid(f"One resource may have {MAX_KEYS} settings at most.")
    if len({edit.key for edit in edits}) < len(edits):
        raise _invalid("The request names a setting twice.")
    for edit in edits:
        if edit.action not in list(Action):
            raise _invalid(f"There is no operation {edit.action}.")
        if edit.value is None and edit.action != Action.DELETE:
            raise _invalid(f"The value of {edit.key[:200]} is null.")


def edit_topic(
    config: EffectiveConfig, overrides: Mapping[str, str], edits: Sequence[Edit]
) -> dict[str, str]:
    return config.check_topic(_edited(overrides, edits, _TOPIC_LISTS))


def edit_group(
    config: EffectiveConfig, overrides: Mapping[str, str], edits: Sequence[Edit]
) -> dict[str, str]:
    edited = _edited(overrides, edits, {})
    for key in (edit.key for edit in edits if edit.action != Action.DELETE):
        if not (declared := GROUP_KEYS.get(key)):
            raise KafkaError(ErrorCode.INVALID_CONFIG, f"Unknown group config name: {key[:200]}")
        check_value(declared.kind, key, edited[key], ErrorCode.INVALID_CONFIG)
        if declared.between:
            low, high = map(config.settings.value_of, declared.between)
            if not low <= declared.kind.parse(edited[key]) <= high:
                bounds = " and ".join(declared.between)
                message = f"{key} must be from {low} to {high}, which are the broker's {bounds}."
                raise KafkaError(ErrorCode.INVALID_CONFIG, message)
    values = config.group_config(edited)
    for key, declared in GROUP_KEYS.items():
        above = declared.below
        if above and (key in edited or above in edited) and values[key] >= values[above]:
            raise KafkaError(ErrorCode.INVALID_CONFIG, f"{above} must be greater than {key}.")
    return edited


def edit_broker(
    config: EffectiveConfig, overrides: Mapping[str, str], edits: Sequence[Edit], *, cluster: bool
) -> dict[str, str]:
    """Keys that cordwood does not know are kept, as Kafka keeps them for its plug-ins."""
    changed = [edit.key for edit in edits if edit.action != Action.DELETE]
    for key in changed:
        read_only = not is_live(key) if key in DECLARED else inert_keys.is_read_only(key)
        if read_only or security_keys.is_about_security(key) or key == "config.providers":
            raise _invalid(f"Cannot update these configs dynamically: [{key[:200]}]")
    edited = _edited(overrides, edits, _BROKER_LISTS)
    if len(edited) > MAX_KEYS:
        raise _invalid(f"One resource may have {MAX_KEYS} settings at most.")
    for key in filter(is_live, edited):
        check_value(DECLARED[key].facts.kind, key, edited[key], ErrorCode.INVALID_REQUEST)
    for key in inert_keys.LIVE_KINDS.keys() & changed:
        check_value(inert_keys.LIVE_KINDS[key], key, edited[key], ErrorCode.INVALID_REQUEST)
    layers = (edited, config.broker) if cluster else (config.cluster, edited)
    try:
        check_together(EffectiveConfig(config.static, *layers).settings)
    except Conflict as error:
        raise _invalid(f"{error}.") from None
    return edited


def _edited(
    overrides: Mapping[str, str], edits: Sequence[Edit], lists: Mapping[str, Sequence[str]]
) -> dict[str, str]:
    edited = dict(overrides)
    for edit in edits:
        key, value = edit.key, edit.value or ""
        if edit.action == Action.DELETE:
            edited.pop(key, None)
        elif edit.action == Action.SET:
            edited[key] = value
        elif key in lists:
            items = split_list(edited[key]) if key in edited else lists[key]
            named = dict.fromkeys(split_list(value))
            if edit.action == Action.APPEND:
                edited[key] = ",".join(dict.fromkeys(items) | named)
            else:
                edited[key] = ",".join(item for item in items if item not in named)
        else:
            message = f"Cannot {Action(edit.action).name} to {key[:200]}, which is not a list."
            raise KafkaError(ErrorCode.INVALID_CONFIG, message)
    return edited


def _invalid(message: str) -> KafkaError:
    return KafkaError(ErrorCode.INVALID_REQUEST, message)
