"""Whichever segments go, a reader of committed records is not misled."""

import random

import pytest

from protocol.records.batch import read_header

PLAIN = -1


def write_transactions(rig, rng, producers):
    """Returns each transactional record's producer and outcome, by its offset."""
    outcomes, unfinished, sequences = {}, {}, dict.fromkeys(range(producers), 0)

    def end(producer):
        rig.end_transaction(producer, committed := rng.random() < 0.5)
        outcomes.update(dict.fromkeys(unfinished.pop(producer), (producer, committed)))

    for _ in range(24):
        producer = rng.randrange(producers)
        if producer in unfinished and rng.random() < 0.6:
            end(producer)
        else:
            unfinished.setdefault(producer, []).append(rig.log.end_offset)
            fields = {"producer_epoch": 0, "base_sequence": sequences[producer]}
            rig.append(b"value", producer_id=producer, transactional=True, **fields)
            sequences[producer] += 1
        if rng.random() < 0.5:
            rig.log.roll()
            rig.flush()
    for producer in list(unfinished):
        end(producer)
    rig.log.roll()
    rig.append(b"last")
    return outcomes


def shown(log):
    """Whether each record that is left reads as committed, unless its transaction is open."""
    aborts, found = log.aborted_transactions(0, log.end_offset), {}
    for header in map(read_header, log.batches(0)):
        offset, producer = header.base_offset, header.producer_id
        is_open = offset >= log.producers.open_transactions.get(producer, log.end_offset)
        if not (header.is_control or producer == PLAIN or is_open):
            found[offset] = not any(
                each.producer_id == producer and each.first_offset <= offset < each.marker_offset
                for each in aborts
            )
    return found


@pytest.mark.parametrize("producers", [1, 3])
@pytest.mark.parametrize("seed", range(170, 200))
def test_an_outcome_is_right_or_reported(rig, seed, producers):
    rng = random.Random(seed)
    outcomes = write_transactions(rig, rng, producers)
    bases = rig.bases()
    rig.stop()
    for base in rng.sample(bases[:-1], rng.randint(1, 3)):
        for suffix in (".log", *(s for s in (".txnindex", ".snapshot") if rng.random() < 0.5)):
            rig.file(base, suffix).unlink(missing_ok=True)
    for _ in range(2):
        log = rig.start().log
        for offset, reads_as_committed in shown(log).items():
            producer, committed = outcomes[offset]
            if reads_as_committed:
                assert committed, (offset, log.losses)
            elif committed:
                assert any(producer in loss.aborted for loss in log.losses), (offset, log.losses)
        rig.stop()
