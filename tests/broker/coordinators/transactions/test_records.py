import pytest
from msgspec.structs import replace

from broker.coordinators.runtime.machine import Producer
from broker.coordinators.transactions import records
from broker.coordinators.transactions.state import MAX_EPOCH, Status, Transaction

ONGOING = Transaction(
    Producer(7, 3),
    timeout_ms=1000,
    updated_ms=0x20,
    status=Status.ONGOING,
    partitions=frozenset({("a", 0), ("a", 2)}),
    started_ms=0x10,
)
HEAD = "0000000000000007 0003 000003e8 01"  # producer id, epoch, timeout, status
TIMES = "0000000000000020 0000000000000010"
FLEXIBLE = f"0001 {HEAD} 02 0261 03 00000000 00000002 00 {TIMES}"


def test_records_are_written_in_the_flexible_version():
    change = records.stored("id", ONGOING)
    assert change.key == b"\0\0\0\2id"
    assert change.value == bytes.fromhex(f"{FLEXIBLE} 00")


def test_version_0_is_read():
    value = bytes.fromhex(f"0000 {HEAD} 00000001 000161 00000002 00000000 00000002 {TIMES}")
    assert records.read_value(value) == ONGOING


def test_tags_that_we_do_not_use_are_passed_over():
    tags = "03 0008 0000000000000007 0202 0002 0302 0001"
    assert records.read_value(bytes.fromhex(f"{FLEXIBLE} {tags}")) == ONGOING


def test_an_empty_transaction_has_a_null_list_of_partitions():
    value = records.stored("id", Transaction(Producer(7, 3), 1000, 0x20)).value
    assert value == bytes.fromhex("0001 0000000000000007 0003 000003e8 00 00") + value[-17:]


@pytest.mark.parametrize(
    ("producer", "predecessor"),
    [(Producer(7, 3), Producer(7, 2)), (Producer(8, 0), Producer(7, MAX_EPOCH - 1))],
)
def test_who_may_repeat_an_end_is_stored_in_kafkas_tags(producer, predecessor):
    ended = replace(
        ONGOING, producer=producer, predecessor=predecessor, status=Status.PREPARE_ABORT
    )
    value = records.stored("id", ended).value
    assert value.endswith(bytes.fromhex("02 0008 0000000000000007 0202 0002"))
    assert records.read_value(value) == ended
