"""What the commands that steer cleanup share: the request, and the wording of its answer."""

from typing import Any

from broker.cleanup.explain.wording import size_text
from broker.cli.clients.http import Admin, topic_path
from broker.cli.output import (
    Exit,
    Failure,
    counted,
    joined,
    print_json,
    print_table,
    progress_bar,
    say,
    time_text,
)


def steer(admin: Admin, topic: str, action: str, body: dict[str, Any], as_json: bool) -> Any:
    """Prints the report, and returns it."""
    with progress_bar(action) as progress:
        report = admin.carry_out(topic_path(topic, action), body, progress)
    if as_json:
        print_json(report)
    elif report["partitions"]:
        _print_report(report)
    if action != "erase":  # which reaches the other brokers by itself
        mention_elsewhere(report, quietly=as_json)
    return report


def mention_elsewhere(answer: dict[str, Any], *, quietly: bool) -> None:
    """Fails if the broker holds nothing of what was asked about."""
    places = [
        f"{each['partition']} is on {joined(each['brokers'])}" for each in answer["elsewhere"]
    ]
    message = (
        f"Broker {answer['node_id']} has no replica of {counted(len(places), 'partition')} "
        f"({'; '.join(places)}). Ask those brokers, with --admin."
    )
    if not answer["partitions"]:
        raise Failure(message, Exit.UNFINISHED)
    if places and not quietly:
        say(message)


def pause_text(pause: dict[str, Any]) -> str:
    cause = "a restore" if pause["cause"] == "restored" else "request"
    return (
        f"Cleanup has been paused since {time_text(pause['since_ms'])}, by {cause}. "
        "Nothing expires or is compacted until `cordwood cleanup resume`."
    )


def _print_report(report: dict[str, Any]) -> None:
    outcomes = report["partitions"]
    print_table(
        [">partition", ">segments", ">freed", ">size now", ">log start", "note"],
        (
            (
                each["partition"],
                each["segments"],
                size_text(max(each["freed_bytes"], 0)),
                size_text(each["size"]),
                each["start_offset"],
                each["note"] or "",
            )
            for each in outcomes
        ),
    )
    segments = counted(sum(each["segments"] for each in outcomes), "segment")
    records = counted(report["records_removed"], "record")
    freed = size_text(max(report["freed_bytes"], 0))
    summary = {
        "roll": f"Closed {segments}.",
        "expire": f"Deleted {segments} and freed {freed}.",
        "compact": f"Removed {records} and freed {freed}.",
        "erase": f"Erased {records} and freed {freed}.",
    }
    say(summary[report["action"]], bold=True)
