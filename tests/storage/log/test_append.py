"""Batches that are appended together leave the log that they would leave one at a time."""

from random import Random

import pytest

from protocol.errors import ErrorCode, KafkaError
from protocol.records.batch import read_header
from storage.log.append import append
from storage.log.validation import FROM_CLIENT, ValidBatch
from tests.storage.rig import NOW, CountedWrites, FullDisk, Rig, batch_of


def write(rig, batches):
    valid = [ValidBatch(bytearray(each), read_header(each), FROM_CLIENT) for each in batches]
    outcomes = append(
        rig.log, valid, rig.epoch, lambda _: KafkaError(ErrorCode.KAFKA_STORAGE_ERROR)
    )
    return [each.code if isinstance(each, KafkaError) else each for each in outcomes]


def files_of(rig):
    rig.stop()
    return {path.name: path.read_bytes() for path in rig.path.iterdir()}


def random_batches(random, log, time):
    """Mostly what a producer should send next, with now and then a slip."""
    producer_id = random.choice([-1, -1, 1, 2])
    known = log.producers.by_id.get(producer_id)
    epoch, sequence = (known.epoch, known.last_sequence + 1) if known else (0, 2**31 - 9)
    batches = []
    for _ in range(random.randint(2, 5)):
        match random.randrange(30):
            case 0:
                sequence += random.choice([-2, -1, 1])
            case 1:
                epoch, sequence = max(epoch + random.choice([-1, 1]), 0), 0
            case 2:
                epoch += 1
            case 3:
                producer_id = random.choice([-1, 1, 2])
        fields = {"transactional": random.random() < 0.004, "producer_id": producer_id}
        fields |= {"producer_epoch": epoch, "base_sequence": sequence % 2**31}
        values = [random.randbytes(random.randrange(60))] * random.randint(1, 2)
        timestamp = time + random.randrange(-20, 20)
        batches.append(
            batch_of(*values, timestamp=timestamp, **(fields if producer_id >= 0 else {}))
        )
        sequence += len(values)
    return batches


LIMITS = {
    "none": {},
    "size": {"segment_bytes": 2500},
    "age": {"segment_ms": 70},
    "index": {"segment_index_bytes": 150},
}


@pytest.mark.parametrize("limits", LIMITS.values(), ids=LIMITS)
@pytest.mark.parametrize("seed", range(3))
def test_the_answers_and_the_files_are_the_same(tmp_path, limits, seed):
    random = Random(seed)
    apart, together = (
        Rig(tmp_path / name, CountedWrites(), **limits).start() for name in ("apart", "together")
    )
    for turn in range(150):
        apart.epoch = together.epoch = turn // 40
        batches = random_batches(random, apart.log, NOW + 10 * turn)
        batches += random_batches(random, apart.log, NOW + 10 * turn) if turn % 3 else []
        assert write(together, batches) == [write(apart, [each])[0] for each in batches]
        assert together.log.producers.by_id == apart.log.producers.by_id
        assert together.log.producers.open_transactions == apart.log.producers.open_transactions
    assert together.files.writes < apart.files.writes * 0.8
    assert files_of(together) == files_of(apart)


def test_a_failed_write_leaves_none_of_them(tmp_path):
    rig = Rig(tmp_path, files := FullDisk()).start()
    first, *batches = (
        batch_of(b"x", producer_id=1, producer_epoch=0, base_sequence=n) for n in range(4)
    )
    rig.write(first)
    files.full = True
    assert write(rig, batches) == [ErrorCode.KAFKA_STORAGE_ERROR] * 3
    assert rig.log.segments[-1].file.open().size() == len(first)
    files.full = False
    appended = write(rig, batches)
    assert [(each.base_offset, each.duplicate) for each in appended] == [
        (n, False) for n in (1, 2, 3)
    ]
