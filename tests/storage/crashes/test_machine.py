import pytest

from storage.cleaner.transactions import Transactions
from tests.storage.crashes.machine import run_machine


def test_the_log_agrees_with_its_model():
    run_machine(1, examples=20)


def test_a_cleaner_that_takes_aborted_records_for_committed_is_caught(monkeypatch):
    monkeypatch.setattr(Transactions, "is_aborted", lambda self, header: False)
    with pytest.raises(AssertionError, match=r"is shown|wrong value"):
        run_machine(1, examples=500, shrink=False)
