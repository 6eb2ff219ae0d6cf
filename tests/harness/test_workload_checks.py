"""Each check must find the fault that it is for, in a sound history that is then doctored."""

import pytest

from harness.workload.checks import CHECKS, violations
from harness.workload.history import (
    COMPACTED,
    COPIES,
    EXPIRING,
    KEPT,
    Delivery,
    Entry,
    History,
    Log,
    Outcome,
    Place,
    Stretch,
    Write,
    value_of,
)

kept, copies, expiring, compacted = (Place(t, 0) for t in (KEPT, COPIES, EXPIRING, COMPACTED))
WRITES = (  # place, key, outcome, offset, and more
    (kept, b"a", Outcome.PROMISED, 0, {}),
    (kept, b"a", Outcome.PROMISED, 1, {}),
    (kept, b"a", Outcome.ABORTED, 2, {"transaction": 1}),
    (kept, b"a", Outcome.UNKNOWN, 4, {"transaction": 2}),
    (kept, b"a", Outcome.UNKNOWN, 5, {"transaction": 2}),
    (kept, b"a", Outcome.UNKNOWN, None, {"transaction": 3}),
    (expiring, b"a", Outcome.PROMISED, 0, {}),
    (expiring, b"a", Outcome.PROMISED, 1, {}),
    (compacted, b"replaced", Outcome.PROMISED, 0, {}),
    (compacted, b"replaced", Outcome.PROMISED, 1, {}),
    (compacted, b"deleted", Outcome.PROMISED, 2, {}),
    (compacted, b"deleted", Outcome.PROMISED, 3, {"tombstone": True}),
)


def entry(number, offset=None):
    _, key, _, written_at, _ = WRITES[number]
    return Entry(
        written_at if offset is None else offset, f"w/{number}", key, value_of(f"w/{number}")
    )


def sound_logs():
    return {
        kept: Log(0, [entry(number) for number in (0, 1, 3, 4)]),
        copies: Log(0, [entry(number, 10 + number) for number in (0, 1, 3, 4)]),
        expiring: Log(1, [entry(7)]),
        compacted: Log(0, [entry(9)]),
    }


def sound_history():
    writes = [
        Write("w", number, place, key, outcome=outcome, offset=offset, **more)
        for number, (place, key, outcome, offset, more) in enumerate(WRITES)
    ]
    stretches = [
        Stretch("g", kept, 0, [entry(0), entry(1), entry(3)]),
        Stretch("g", kept, 1, [entry(1), entry(3), entry(4)]),
        Stretch("g", compacted, 0, [entry(8), entry(9)]),
    ]
    replicas = {1: sound_logs(), 2: sound_logs()}
    replicas[2][compacted].entries.insert(0, entry(8))  # its cleaner is behind
    replicas[2][expiring] = Log(0, [entry(6), entry(7)])
    writes[0].offset = writes[6].offset = None  # acknowledged by implication
    deliveries = [Delivery(kept, entry(number), 1, 3, offered=True) for number in (0, 1, 3, 4)]
    deliveries.insert(0, Delivery(kept, entry(0), 0))  # and released
    return History(writes, stretches, deliveries, sound_logs(), replicas)


def resumed_too_early(history):
    history.stretches[1].committed = 4


def swapped(history):
    history.logs[copies].entries[:2] = entry(1, 10), entry(0, 11)


def garbled(history):
    history.stretches[0].entries[0] = entry(0)._replace(value=b"?")


DOCTORINGS = {
    "lost: a kept record": lambda h: h.logs[kept].entries.pop(1),
    "lost: on one replica": lambda h: h.replicas[2][kept].entries.pop(1),
    "lost: above the log's start": lambda h: h.logs[expiring].entries.clear(),
    "lost: a key's last value": lambda h: h.logs[compacted].entries.clear(),
    "lost: a tombstone, and not its key": lambda h: h.logs[compacted].entries.append(entry(10)),
    "twice: a retry": lambda h: h.logs[kept].entries.append(entry(4, 9)),
    "twice: an offset reused": lambda h: h.stretches[0].entries.append(entry(5, 5)),
    "out_of_order: in the log": swapped,
    "out_of_order: to a reader": lambda h: h.stretches[0].entries.append(entry(1)),
    "aborted_read: by a group": lambda h: h.stretches[0].entries.insert(2, entry(2)),
    "aborted_read: in the end": lambda h: h.logs[kept].entries.insert(2, entry(2)),
    "never_written: a value": garbled,
    "torn_transactions: of unknown outcome": lambda h: [
        h.logs[place].entries.pop() for place in (kept, copies)
    ],
    "misread: skipped": lambda h: h.stretches[0].entries.pop(1),
    "misread: never reached": lambda h: h.stretches.pop(1),
    "misread: taken back": lambda h: h.stretches[1].entries.append(entry(5, 8)),
    "misread: a commit forgotten": resumed_too_early,
    "miscopied: twice": lambda h: h.logs[copies].entries.append(entry(4, 20)),
    "miscopied: never": lambda h: h.logs[copies].entries.pop(),
    "miscopied: from nothing": lambda h: h.logs[copies].entries.append(entry(5, 20)),
    "misqueued: never": lambda h: h.deliveries.pop(),
    "misqueued: aborted": lambda h: h.deliveries.append(Delivery(kept, entry(2), 1)),
    "misqueued: again": lambda h: h.deliveries.append(Delivery(kept, entry(0), 4)),
    "replicas_differ: a record": lambda h: h.replicas[1][kept].entries.append(entry(5, 8)),
    "replicas_differ: a key": lambda h: h.replicas[1][compacted].entries.append(entry(10)),
}


def test_a_sound_history_passes():
    assert violations(sound_history()) == {}


@pytest.mark.parametrize("fault", DOCTORINGS)
def test_a_doctored_history_fails(fault):
    DOCTORINGS[fault](history := sound_history())
    assert fault.split(":")[0] in violations(history)


def test_every_check_is_tried():
    assert {fault.split(":")[0] for fault in DOCTORINGS} == {check.__name__ for check in CHECKS}
