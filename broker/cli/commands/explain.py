"""`cordwood explain`: says why a topic's records are still on disk."""

from typing import Any

import click

from broker.cleanup.explain.wording import moment_text, size_text, span_text
from broker.cli.arguments import Setting, base64_of, key_hex_option, key_of, partition_option
from broker.cli.clients.http import Admin, admin_options, topic_path
from broker.cli.output import counted, json_option, print_json, print_table, say, time_text
from broker.cli.steering import mention_elsewhere, pause_text

View = dict[str, Any]


@click.command("explain")
@click.argument("topic")
@partition_option
@click.option("--key", "-k", help="List this key's records, and the fate of each.")
@key_hex_option
@click.option(
    "--what-if",
    type=Setting(),
    multiple=True,
    help="Suppose this topic setting, and change nothing. May be repeated.",
)
@json_option
@admin_options
def command(
    admin: Admin,
    topic: str,
    partition: int | None,
    key: str | None,
    key_hex: bytes | None,
    what_if: tuple[tuple[str, str], ...],
    as_json: bool,
) -> None:
    """Say what keeps each segment on disk, and until when.

    \b
    Examples:
      cordwood explain orders
      cordwood explain users --key alice
      cordwood explain orders --what-if retention.ms=1h
    """
    wanted = key_of(key, key_hex)
    question = {"partition": partition, "key_base64": base64_of(wanted), "what_if": dict(what_if)}
    answer = admin.post(topic_path(topic, "explain"), question)
    if as_json:
        print_json(answer)
    elif wanted is not None:
        _print_key(answer)
    else:
        for each in answer["partitions"]:
            _print_partition(answer, each)
    if answer["partitions"] and not as_json:
        _print_total(answer)
    for reason in () if as_json else answer["damage"]:
        say(reason["text"], bold=True)
    if answer["elsewhere"]:
        mention_elsewhere(answer, quietly=as_json)


def _print_partition(answer: View, partition: View) -> None:
    _print_heading(answer, partition)
    has_bucket = any(each["location"] != "disk" for each in partition["segments"])
    print_table(
        ["offsets", ">size", ">age", "state", *["where"] * has_bucket, "why it is here"],
        (
            (
                _offsets(each),
                size_text(each["size"]),
                _age(each["age_ms"]),
                "expired" if each["expired"] else each["state"],
                *[each["location"]] * has_bucket,
                _reasons(each),
            )
            for each in partition["segments"]
        ),
    )
    if deleted := partition["deleted"]:
        size = size_text(sum(each["size"] for each in deleted))
        moment = moment_text(max(each["unlink_ms"] for each in deleted), answer["now_ms"])
        say(f"{size} in .deleted files will be unlinked by {moment} (file.delete.delay.ms).")
    say()


def _print_heading(answer: View, partition: View) -> None:
    facts = [size_text(partition["size"]), f"log start {partition['start_offset']}"]
    if partition["local_size"] != partition["size"]:
        facts[0] += f" ({size_text(partition['local_size'])} on disk)"
    if partition["cleaner_offset"] is not None:
        facts += (f"clean below {partition['cleaner_offset']}",)
        facts += (f"dirty ratio {partition['dirty_ratio']:.2f}",)
    facts += f"high watermark {partition['high_watermark']}", f"end {partition['end_offset']}"
    say(f"{answer['topic']}-{partition['partition']}: {', '.join(facts)}", bold=True)
    if len(partition["replicas"]) > 1:
        replicas = (_replica(each, partition["leader"]) for each in partition["replicas"])
        say(f"Replicas, as broker {answer['node_id']} sees them: {'; '.join(replicas)}.")
    if not partition["online"]:
        say("It is offline, and nothing is cleaned up until the broker restarts.")
    if partition["uncleanable"]:
        say(f"The last round of compaction failed: {partition['uncleanable']}")
    if partition["held_back"]:
        say(partition["held_back"])


def _replica(replica: View, leader: int | None) -> str:
    if replica["broker"] == leader:
        return f"{leader} leads"
    lag = "lag unknown" if replica["lag"] is None else f"lag {replica['lag']}"
    return f"{replica['broker']} is {'in' if replica['in_sync'] else 'out of'} sync, {lag}"


def _offsets(segment: View) -> str:
    first, end = segment["base_offset"], segment["end_offset"]
    return f"{first}-{end - 1}" if end > first else f"{first}-"


def _age(ms: int | None) -> str | None:
    if ms is None:
        return None
    return span_text(ms) if ms >= 0 else f"{span_text(-ms)} ahead"


def _reasons(segment: View) -> list[str]:
    reasons = [segment[name] for name in ("roll", "compaction", "tombstones", "retention")]
    # On a topic that is only compacted, every segment would say that the policy keeps it.
    texts = [each["text"] for each in reasons if each and each["code"] != "policy"]
    # An active segment's turn at compaction starts with the words of its roll.
    texts = [text for text in texts if not any(t != text and t.startswith(text) for t in texts)]
    return list(dict.fromkeys(texts)) or [segment["retention"]["text"]]


def _print_key(answer: View) -> None:
    holders = [each for each in answer["partitions"] if each["versions"]]
    for partition in holders:
        _print_heading(answer, partition)
        if left_out := partition["versions_left_out"]:
            say(f"{counted(left_out, 'older record')} of this key left out.")
        print_table(
            [">offset", "timestamp", ">value", ">segment", "fate"],
            (
                (
                    each["offset"],
                    time_text(each["timestamp"]),
                    "tombstone" if each["value_size"] is None else size_text(each["value_size"]),
                    each["segment"],
                    each["fate"]["text"],
                )
                for each in partition["versions"]
            ),
        )
        say()
    if answer["partitions"] and not holders:
        say(f"No record has this key, in {counted(len(answer['partitions']), 'partition')}.")


def _print_total(answer: View) -> None:
    freed, paused = size_text(max(answer["would_free_bytes"], 0)), answer.get("paused")
    if supposed := ", ".join(f"{key}={value}" for key, value in answer["what_if"].items()):
        say(f"With {supposed}, cleanup would free {freed} now. Nothing was changed.", bold=True)
    elif answer["would_free_bytes"]:
        when = "Once cleanup is resumed, retention" if paused else "The next retention check"
        say(f"{when} frees {freed}.", bold=True)
    if paused:
        say(pause_text(paused), bold=True)
