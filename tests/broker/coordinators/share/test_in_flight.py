"""Spans of offsets, against a model that keeps every offset by itself."""

import random

import pytest

from broker.coordinators.runtime.machine import Now
from broker.coordinators.share.in_flight import (
    ACQUIRED,
    AVAILABLE,
    Acknowledgement,
    AcknowledgeType,
    InFlight,
    Rules,
)
from broker.coordinators.share.records import Snapshot, Update
from protocol.errors import KafkaError
from protocol.messages.read_share_group_state import StateBatch

NOW, RULES = Now(0, 0, 0), Rules(lock_ms=1000, delivery_limit=3, max_locks=100)


def unfinished(in_flight, end):
    found = dict.fromkeys(range(in_flight.end, end), (AVAILABLE, 0, ""))
    for span in in_flight.spans:
        found |= dict.fromkeys(
            range(span.first, span.end), (span.state, span.deliveries, span.member)
        )
    return found


def acknowledge(in_flight, model, member, offsets, kind):
    offsets = [offset for offset in offsets if offset >= in_flight.start]
    if not offsets:
        return
    sent = [Acknowledgement(offsets[0], offsets[-1] + 1, kind)]
    if any(offset not in model or model[offset][2] != member for offset in offsets):
        with pytest.raises(KafkaError):
            in_flight.acknowledge(member, sent, RULES, NOW)
        return
    in_flight.acknowledge(member, sent, RULES, NOW)
    for offset in offsets if kind is not AcknowledgeType.RENEW else ():
        _, count, _ = model.pop(offset)
        if kind is AcknowledgeType.RELEASE and count < RULES.delivery_limit:
            model[offset] = AVAILABLE, count, ""


@pytest.mark.parametrize("seed", range(30))
def test_no_offset_is_lost_or_revived(seed):
    dice, in_flight, end = random.Random(seed), InFlight(0), 60
    model = unfinished(in_flight, end)
    for _ in range(300):
        member, draw = dice.choice("ab"), dice.random()
        if draw < 0.3:
            span = in_flight.next_ready(dice.randrange(end), NOW)
            first = span.first if span else in_flight.end
            stop = min(first + dice.randint(1, 6), span.end if span else end)
            if first < stop:
                count = in_flight.acquire(first, stop, member, 1000)
                assert {model[offset] for offset in range(first, stop)} == {
                    (AVAILABLE, count - 1, "")
                }
                model |= dict.fromkeys(range(first, stop), (ACQUIRED, count, member))
        elif draw < 0.97:
            first = dice.randrange(in_flight.end + 1)
            offsets = range(first, first + dice.randint(1, 3))
            acknowledge(in_flight, model, member, offsets, dice.choice(list(AcknowledgeType)))
        else:  # a restart
            in_flight = InFlight(in_flight.start, in_flight.state_batches())
            model = {o: (AVAILABLE, n - bool(held), "") for o, (_, n, held) in model.items()}
        assert unfinished(in_flight, end) == model
        assert len(in_flight.state_batches()) <= 2 * in_flight.size


def test_offsets_that_a_log_has_lost_are_delivered_when_they_are_written_again():
    in_flight = InFlight(5, [StateBatch(6, 9, delivery_state=2)])
    in_flight.fit(0, 7)
    assert sorted(unfinished(in_flight, 10)) == [5, 7, 8, 9]
    in_flight = InFlight(20)
    in_flight.fit(0, 7)
    assert (in_flight.start, in_flight.end) == (7, 7)


def test_kafkas_update_overrides_only_its_own_offsets():
    state = Snapshot(start_offset=0, state_batches=[StateBatch(0, 1, 2, 1), StateBatch(2, 9, 0, 1)])
    update = Update(start_offset=2, state_batches=[StateBatch(4, 5, 2, 2)])
    assert update.applied_to(state).state_batches == [
        StateBatch(2, 3, 0, 1),
        StateBatch(4, 5, 2, 2),
        StateBatch(6, 9, 0, 1),
    ]
