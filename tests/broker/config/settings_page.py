"""The tables of docs/settings.md. `python -m tests.broker.config.settings_page` rewrites them."""

import sys

from broker.config.group_keys import GROUP_KEYS
from broker.config.kinds import INT_MAX, LONG_MAX
from broker.config.settings import DECLARED, Settings, validated
from broker.config.topic_keys import TOPIC_KEYS
from harness.processes import REPOSITORY

PAGE = REPOSITORY / "docs/settings.md"
MARKER = "<!-- From here on, written by: python -m tests.broker.config.settings_page -->\n"


def current_page():
    prose = PAGE.read_text().partition(MARKER)[0]
    return "\n".join([prose + MARKER, *_topic_section(), *_group_section(), *_broker_sections()])


def _topic_section():
    yield "## Topic settings\n"
    yield "Values and meaning are those of the broker setting that gives the default.\n"
    yield "| Key | Default | Default comes from |\n|---|---|---|"
    defaults = validated({})
    for key, topic_key in sorted(TOPIC_KEYS.items()):
        names = ", ".join(f"`{declared.key}`" for declared in topic_key.defaults)
        yield _row(
            f"`{key}`", _value(topic_key.kind, topic_key.default(defaults)), names or topic_key.doc
        )
    yield ""


def _group_section():
    yield "## Settings of one group\n"
    yield "[Consumer groups](groups.md#settings-of-one-group) shows how to set them.\n"
    yield "| Key | Default | Default comes from | Meaning |\n|---|---|---|---|"
    defaults = validated({})
    for key, group_key in sorted(GROUP_KEYS.items()):
        origin = f"`{group_key.default_from}`" if group_key.default_from else ""
        default = _value(group_key.kind, group_key.value(defaults))
        yield _row(f"`{key}`", default, origin, group_key.doc)
    yield ""


def _broker_sections():
    for area in Settings.__bases__[:-1]:
        yield f"## {area.__name__.replace('Settings', ' settings')}\n"
        yield sys.modules[area.__module__].__doc__ + "\n"
        yield "| Key | Default | Values | Live | Meaning |\n|---|---|---|---|---|"
        for name in area.__annotations__:
            declared = DECLARED[name.replace("_", ".")]
            facts = declared.facts
            values = "a secret" if facts.sensitive else facts.kind.expected
            values = values.replace(f"to {INT_MAX}", "to 2^31-1").replace(
                "a whole number", "integer"
            )
            default = _value(facts.kind, declared.default)
            yield _row(f"`{declared.key}`", default, values, "yes" * facts.live, facts.doc)
        yield ""


def _value(kind, value):
    if value in (INT_MAX, LONG_MAX, sys.float_info.max):
        return "no limit"
    return "" if value in (None, "", ()) else f"`{kind.show(value)}`"


def _row(*cells):
    return (
        "| " + " | ".join(cell.replace("|", "\\|").replace("__", "\\_\\_") for cell in cells) + " |"
    )


if __name__ == "__main__":
    PAGE.write_text(current_page())
