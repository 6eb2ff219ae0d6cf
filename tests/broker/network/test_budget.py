"""Whom the memory budget closes when it runs out."""

import asyncio

import pytest

from broker.network import budget as budget_module
from broker.network.budget import Budget
from harness.waiting import eventually


class Connection:
    def __init__(self, budget):
        self._budget = budget
        self._request = None
        self.closed = self.woken = False

    def park(self, size, *, ends_with_connection=True):
        self._request = asyncio.get_running_loop().create_future()
        self._ends_with_connection = ends_with_connection
        charge = self._budget.charge(size, self)
        self._request.add_done_callback(lambda _: self._budget.forget(charge))
        return self

    def ask(self, size):
        self._budget.record(self, 1, progressed=True)
        assert not self._budget.grants(self, size)
        return self

    def proceed(self):
        self.woken = True

    def evict(self, reason):
        self.closed = True
        if self._request and self._ends_with_connection:
            self._request.cancel()


@pytest.fixture
async def budget(monkeypatch):
    monkeypatch.setattr(budget_module, "PATIENCE_SECONDS", 0)
    budget = Budget()
    budget.limit = 35
    return budget


@pytest.mark.parametrize(("wanted", "closed"), [(10, 1), (20, 2), (35, 3), (100, 3)])
async def test_no_more_parked_requests_are_ended_than_make_room(budget, wanted, closed):
    parked = [Connection(budget).park(10) for _ in range(3)]
    waiter = Connection(budget).ask(wanted)
    await eventually(lambda: waiter.woken or waiter.closed)
    assert [each.closed for each in parked] == [n < closed for n in range(3)]
    assert not waiter.closed and budget.grants(waiter, wanted)


async def test_a_request_that_outlives_its_connection_makes_no_room(budget):
    lasting = Connection(budget).park(10, ends_with_connection=False)
    others = [Connection(budget).park(10) for _ in range(2)]
    waiter = Connection(budget).ask(10)
    await eventually(lambda: waiter.woken or waiter.closed)
    assert [each.closed for each in (lasting, *others, waiter)] == [True, True, False, False]


async def test_going_over_the_limit_ends_the_oldest_request_alone(budget):
    parked = [Connection(budget).park(10) for _ in range(4)]
    await eventually(lambda: not budget.exhausted)
    assert [each.closed for each in parked] == [True, False, False, False]
