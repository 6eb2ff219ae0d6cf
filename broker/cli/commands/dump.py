"""`cordwood dump`: shows what a data directory's files hold."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from broker.cli.output import Exit, Failure, bytes_text, json_option, print_json, say, time_text
from broker.cli.record_json import record_fields
from broker.cli.stored_files import INDEX_LAYOUTS, Damage, batches_in, entries_in
from protocol.records.batch import BatchHeader, has_valid_crc
from protocol.records.compression import Codec
from protocol.records.markers import read_marker
from protocol.records.record import Record, read_records
from storage.log.snapshots import parse_snapshot
from storage.segment.segment import (
    INDEX,
    LOG,
    SNAPSHOT,
    TIME_INDEX,
    AbortedTransaction,
    parse_file_name,
)

MAX_SNAPSHOT_BYTES = 256 << 20

Row = dict[str, Any]


@click.command("dump")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--batches", "only_batches", is_flag=True, help="Leave out a log's records.")
@json_option
def command(file: Path, only_batches: bool, as_json: bool) -> None:
    """Print a .log, .index, .timeindex, .txnindex or .snapshot file.

    It needs no broker and changes nothing. --json prints a line for each batch or entry.
    The exit code is 5 if the file is damaged.

    \b
    Example:
      cordwood dump cordwood-data/users-0/00000000000000000000.log
    """
    kind = next((s for s in reversed(file.suffixes) if s in (LOG, SNAPSHOT, *INDEX_LAYOUTS)), None)
    if kind is None or not file.is_file():
        raise Failure(f"{file} is no .log, .index, .timeindex, .txnindex or .snapshot.", Exit.USAGE)
    try:
        if kind == LOG:
            _dump_log(file, only_batches, as_json)
        else:
            _dump_rows(_producers(file) if kind == SNAPSHOT else _entries(file, kind), as_json)
    except Damage as error:
        raise Failure(f"{file} is damaged: {error}.", Exit.DAMAGED) from None
    except BrokenPipeError:
        raise
    except OSError as error:
        raise Failure(f"Cannot read {file}: {error.strerror}.") from None


def _dump_log(file: Path, only_batches: bool, as_json: bool) -> None:
    first_problem = None
    for position, header, batch in batches_in(file):
        row, records = _batch(position, header), []
        try:
            if not has_valid_crc(batch):
                row["problem"] = "its CRC is wrong"
            elif header.is_control:
                marker = read_marker(batch)
                row["marker"] = marker and ("commit" if marker.committed else "abort")
            elif not only_batches:
                records = list(read_records(batch))
        except ValueError as error:
            row["problem"] = str(error)
        if "problem" in row:
            first_problem = first_problem or f"the batch at byte {position}: {row['problem']}"
        if as_json:
            listed = {} if only_batches else {"records": list(map(_record, records))}
            print_json(row | listed, one_line=True)
        else:
            _print_batch(row, records)
    if first_problem:
        raise Damage(first_problem)


def _batch(position: int, header: BatchHeader) -> Row:
    codec = Codec(header.codec).name.lower() if header.codec in list(Codec) else "unknown"
    return {
        "base_offset": header.base_offset,
        "last_offset": header.last_offset,
        "position": position,
        "size": header.size,
        "count": header.record_count,
        "codec": codec,
        "max_timestamp": header.max_timestamp,
        "log_append_time": header.has_log_append_time,
        "leader_epoch": header.leader_epoch,
        "producer_id": header.producer_id,
        "producer_epoch": header.producer_epoch,
        "base_sequence": header.base_sequence,
        "transactional": header.is_transactional,
        "control": header.is_control,
        "delete_horizon": header.delete_horizon,
    }


def _record(record: Record) -> Row:
    place = {"offset": record.offset, "timestamp": record.timestamp}
    return place | record_fields(record.key, record.value, record.headers)


def _print_batch(row: Row, records: list[Record]) -> None:
    facts = ["at byte {position}, {size} bytes, count {count}, epoch {leader_epoch}".format(**row)]
    if row["codec"] != "none":
        facts.append(row["codec"])
    if row["producer_id"] >= 0:
        facts.append(
            "producer {producer_id}/{producer_epoch}, sequence {base_sequence}".format(**row)
        )
    if row["transactional"]:
        facts.append(f"{row['marker']} marker" if row.get("marker") else "transactional")
    if row["delete_horizon"] is not None:
        facts.append(f"delete horizon {time_text(row['delete_horizon'])}")
    if "problem" in row:
        facts.append(f"DAMAGED: {row['problem']}")
    say(f"batch {row['base_offset']}-{row['last_offset']} {', '.join(facts)}", bold=True)
    for each in records:
        headers = "".join(f"  header {name}={bytes_text(data)}" for name, data in each.headers)
        fields = f"key={bytes_text(each.key)}  value={bytes_text(each.value)}{headers}"
        say(f"  {each.offset}  {time_text(each.timestamp)}  {fields}")


def _entries(file: Path, kind: str) -> Iterator[Row]:
    base, _ = parse_file_name(file.name) or (0, "")
    for first, *rest in entries_in(file, INDEX_LAYOUTS[kind]):
        if kind == INDEX:
            yield {"offset": base + first, "position": rest[0]}
        elif kind == TIME_INDEX:
            yield {"timestamp": first, "offset": base + rest[0]}
        else:
            yield AbortedTransaction(*rest)._asdict()


def _producers(file: Path) -> Iterator[Row]:
    with file.open("rb") as opened:
        producers = parse_snapshot(opened.read(MAX_SNAPSHOT_BYTES))
    if producers is None:
        raise Damage("its CRC or its size is wrong")
    for producer_id, producer in producers.by_id.items():
        yield {
            "producer_id": producer_id,
            "epoch": producer.epoch,
            "last_sequence": producer.last_sequence,
            "last_timestamp": producer.last_timestamp,
            "open_since_offset": producers.open_transactions.get(producer_id),
        }


def _dump_rows(rows: Iterator[Row], as_json: bool) -> None:
    for number, row in enumerate(rows):
        if as_json:
            print_json(row, one_line=True)
            continue
        if number == 0:
            say("".join(f"{name.upper():>19}" for name in row), bold=True)
        say("".join(f"{'-' if value is None else value:>19}" for value in row.values()))
