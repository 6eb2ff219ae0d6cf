"""Each check takes a finished history, and yields a sentence for each broken promise."""

from bisect import bisect_left
from collections import Counter, defaultdict
from itertools import islice, pairwise

from harness.workload.history import COMPACTED, COPIES, EXPIRING, KEPT, Outcome, value_of

SHOWN_PER_CHECK = 5


def lost(history):
    for source, logs in _sources(history):
        present = {(place, entry.id) for place, log in logs.items() for entry in log.entries}
        excused = _compacted_away(history.writes, present)
        for write in history.writes:
            if write.outcome is not Outcome.PROMISED or (write.place, write.id) in present:
                continue
            expired = (
                write.place.topic == EXPIRING and (write.offset or 0) < logs[write.place].start
            )
            if not expired and write.id not in excused:
                yield f"{source} lacks {write}"


def twice(history):
    """A record has one offset and an offset one record, whoever is asked and whenever."""
    offsets, ids = {}, {}
    for write in history.writes:
        if write.outcome is Outcome.PROMISED and write.offset is not None:
            offsets[write.place, write.id] = write.offset
            if (other := ids.setdefault((write.place, write.offset), write.id)) != write.id:
                yield f"{other} was acknowledged at the offset of {write}"
    for source, place, entries in _readings(history):
        for entry in entries:
            if (offset := offsets.setdefault((place, entry.id), entry.offset)) != entry.offset:
                yield f"{source} has {entry.id} at {entry.offset} of {place}, and it is at {offset}"
            if (other := ids.setdefault((place, entry.offset), entry.id)) != entry.id:
                yield f"{source} has {entry.id} at {entry.offset} of {place}, where {other} is"


def out_of_order(history):
    for source, place, entries in _readings(history):
        for before, entry in pairwise(entries):
            if entry.offset <= before.offset:
                yield f"{source} went from {before.offset} to {entry.offset} in {place}"
        latest = {}
        for entry in entries:
            writer, number = entry.id.split("/")
            if int(number) < latest.get(writer, -1):
                yield f"{source} has {entry.id} after {writer}/{latest[writer]} in {place}"
            latest[writer] = int(number)


def aborted_read(history):
    aborted = {write.id for write in history.writes if write.outcome is Outcome.ABORTED}
    for source, place, entries in _readings(history):
        for entry in entries:
            if entry.id in aborted:
                yield f"{source} has the aborted {entry.id} at {entry.offset} of {place}"


def never_written(history):
    sent = {
        (write.place, write.id): (write.key, None if write.tombstone else value_of(write.id))
        for write in history.writes
    }
    for source, place, entries in _readings(history):
        origin = place._replace(topic=KEPT) if place.topic == COPIES else place
        for entry in entries:
            if sent.get((origin, entry.id)) != (entry.key, entry.value):
                yield f"{source} has {entry} in {place}, which nobody sent"


def torn_transactions(history):
    """Even one whose outcome its producer never learnt is all there or not at all."""
    present = {entry.id for log in history.logs.values() for entry in log.entries}
    outcomes = defaultdict(set)
    for write in history.writes:
        if write.transaction is not None and write.place.topic == KEPT:
            outcomes[write.writer, write.transaction].add(write.id in present)
    for (writer, transaction), outcome in outcomes.items():
        if len(outcome) > 1:
            yield f"only a part of transaction {transaction} of {writer} is in the logs"


def misread(history):
    """A group reads all that stays, nothing that is taken back, and nothing it has committed."""
    offsets = {place: [e.offset for e in log.entries] for place, log in history.logs.items()}
    seen = defaultdict(set)
    for stretch in history.stretches:
        who, place = f"group {stretch.group}", stretch.place
        read, final = [entry.offset for entry in stretch.entries], offsets[place]
        seen[stretch.group, place].update(read)
        if not read:
            continue
        if read[0] < stretch.committed:
            yield f"{who} had committed {stretch.committed} in {place}, and went on at {read[0]}"
        passed = set(final[bisect_left(final, read[0]) : bisect_left(final, read[-1] + 1)])
        if skipped := passed.difference(read):
            yield f"{who} skipped {sorted(skipped)} in {place}"
        if place.topic in (KEPT, COPIES) and (gone := set(read) - passed):
            yield f"{who} read {sorted(gone)} in {place}, which the log does not have"
    for (group, place), read in seen.items():
        if unread := set(offsets[place]) - read:
            yield f"group {group} never read {sorted(unread)[:20]} in {place}"


def miscopied(history):
    for place, log in history.logs.items():
        if place.topic == KEPT:
            copies = Counter(e.id for e in history.logs[place._replace(topic=COPIES)].entries)
            for entry in log.entries:
                if (count := copies.pop(entry.id, 0)) != 1:
                    yield f"{entry.id} of {place} was copied {count} times"
            for write_id in copies:
                yield f"{write_id} was copied, and is not in {place}"


def replicas_differ(history):
    """Each replica expires and compacts at its own pace, and must come to the same result."""
    for (one, logs), (other, others) in pairwise(history.replicas.items()):
        for place in logs.keys() | others.keys():
            if place not in logs or place not in others:
                yield f"only one of brokers {one} and {other} has {place}"
                continue
            start = max(logs[place].start, others[place].start) if place.topic == EXPIRING else 0
            if odd := _essence(place, logs[place], start) ^ _essence(place, others[place], start):
                yield f"brokers {one} and {other} differ in {place}: {sorted(odd)[:4]}"


def misqueued(history):
    """The share group accepts every record of KEPT, and then never gets it again."""
    confirmed = sorted((d for d in history.deliveries if d.accepted), key=lambda d: -d.accepted)
    accepted = {(d.place, d.entry): d.accepted for d in confirmed}  # the earliest of each
    offered = {(d.place, d.entry) for d in history.deliveries if d.offered}
    kept = {
        (place, entry)
        for place, log in history.logs.items()
        if place.topic == KEPT
        for entry in log.entries
    }
    for place, entry in kept - offered:
        yield f"the share group never got to accept {entry.id} at {entry.offset} of {place}"
    for each in history.deliveries:
        if (each.place, each.entry) not in kept:
            yield f"the share group got {each.entry}, which {each.place} does not have"
        if each.asked > accepted.get((each.place, each.entry), each.asked):
            yield f"the share group got {each.entry.id} of {each.place} after accepting it"


CHECKS = (
    lost,
    twice,
    out_of_order,
    aborted_read,
    never_written,
    torn_transactions,
    misread,
    miscopied,
    misqueued,
    replicas_differ,
)


def violations(history):
    """The first few findings of each check that has any, by its name."""
    found = {check.__name__: list(islice(check(history), SHOWN_PER_CHECK)) for check in CHECKS}
    return {name: findings for name, findings in found.items() if findings}


def _sources(history):
    yield "the final read", history.logs
    for node, logs in history.replicas.items():
        yield f"broker {node}'s disk", {place: logs[place] for place in history.logs}


def _readings(history):
    for source, logs in _sources(history):
        for place, log in logs.items():
            yield source, place, log.entries
    for stretch in history.stretches:
        yield f"group {stretch.group}", stretch.place, stretch.entries


def _compacted_away(writes, present):
    """The writes that a later one replaced, and those of keys that were deleted and are gone."""
    by_key, excused = defaultdict(list), set()
    for write in writes:
        if write.place.topic == COMPACTED and write.outcome is not Outcome.ABORTED:
            by_key[write.place, write.key].append(write)
    for versions in by_key.values():
        stored = [at for at, write in enumerate(versions) if (write.place, write.id) in present]
        deletions = [at + 1 for at, write in enumerate(versions) if write.tombstone]
        excused.update(write.id for write in versions[: max(stored or deletions, default=0)])
    return excused


def _essence(place, log, start):
    if place.topic in (KEPT, COPIES, EXPIRING):
        return {entry for entry in log.entries if entry.offset >= start}
    latest = {entry.key: entry for entry in log.entries}
    return {entry for entry in latest.values() if entry.value is not None}
