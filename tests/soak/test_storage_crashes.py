"""The long runs of tests/storage/crashes. `SOAK_SEED` replays one."""

import os
import random

import pytest

from storage.cleanup.cleaner import transactions
from tests.storage.crashes import test_journal
from tests.storage.crashes.explore import Explorer, moments_of, random_script
from tests.storage.crashes.machine import run_machine
from tests.storage.crashes.test_every_step import SCENES, explore

SEED = int(os.environ.get("SOAK_SEED") or random.randrange(10**9))


@pytest.mark.parametrize("scene", SCENES)
def test_a_crash_at_every_step_and_at_every_step_of_its_recovery(tmp_path, scene):
    print(explore(tmp_path, scene, SEED, random_cuts=3, recovery_share=1.0), "recoveries")


@pytest.mark.parametrize("scene", test_journal.SCENES)
def test_the_same_with_a_journal(tmp_path, scene):
    print(test_journal.explore(tmp_path, scene, SEED, random_cuts=3, recovery_share=0.1))


@pytest.mark.parametrize("number", range(10))
def test_a_crash_at_every_step_of_a_random_history(tmp_path, number):
    print("seed", SEED)
    dice = random.Random(SEED + number)
    explorer = Explorer(tmp_path / "crashed", dice, random_cuts=2, recovery_share=0.02)
    explorer.crash_at(moments_of(tmp_path / "live", [], random_script(dice, 80)))
    print(explorer.recoveries, "recoveries")


def test_the_state_machine():
    run_machine(SEED, examples=500)


def test_the_state_machine_catches_a_cleaner_that_overlooks_aborts(monkeypatch):
    monkeypatch.setattr(transactions, "aborted_between", lambda *_: [])
    with pytest.raises(AssertionError, match=r"is shown|wrong value"):
        run_machine(1, examples=1000, shrink=False)
