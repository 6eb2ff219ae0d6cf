"""A crash after every write, rename, sync and unlink, keeping and losing what was not synced."""

import random
from contextlib import closing

import pytest

from tests.storage.crashes.disk import lose_bytes
from tests.storage.crashes.explore import Explorer, moments_of
from tests.storage.crashes.world import World

WRITES = [
    ("append", "ab", 1),
    ("append", "c", 2),
    ("append", "a", 3),
    ("end", 3, False),
    ("append", "bd"),
    ("end", 2, True),
    ("append", "c", -1, True),
    ("append", "a", 2),
    ("append", "bd", 1),
    ("end", 2, False),
    ("append", "e"),
]
SYNCED = [*WRITES, ("roll",), ("flush",), ("checkpoint",)]

SCENES = {  # how things stand, and what is crashed
    "append and roll": ([], [*WRITES[:4], ("flush",), *WRITES[4:7], ("flush",)]),
    "retention": (WRITES, [("retain", 0)]),
    "cleaning": (SYNCED, [("clean",), ("checkpoint",)]),
    "merging": ([*SYNCED, ("clean",), ("clean",)], [("clean",)]),
    "checkpoint": (WRITES, [("delete_records", 0.7)]),
    "deletion": (
        [*SYNCED, ("clean",), ("delete_records", 0.2)],
        [("delete_and_create",), ("append", "abcde"), ("flush",)],
    ),
    "truncation": (SYNCED, [("truncate", 0.25), ("append", "abc"), ("roll",), ("flush",)]),
    "truncation to a start within a batch": (
        [("append", "abc"), ("delete_records", 0.7), ("append", "d")],
        [("truncate", 0)],
    ),
    "starting over below the start": ([*SYNCED, ("delete_records", 0.7)], [("skip_ahead", -9)]),
    "skipping ahead": (SYNCED, [("skip_ahead", 9)]),
    "skipping ahead before any flush": ([("skip_ahead", 9)], [("skip_ahead", 9)]),
    "stop and start": (WRITES[:4], [("stop_and_start",), ("append", "a")]),
    "recovery": (WRITES, [("start",), ("flush",)]),
}


def explore(root, scene, seed=1, **thoroughness):
    print("seed", seed)
    explorer = Explorer(root / "crashed", random.Random(seed), **thoroughness)
    explorer.crash_at(moments_of(root / "live", *SCENES[scene]))
    return explorer.recoveries


@pytest.mark.parametrize("scene", SCENES)
def test_the_log_keeps_its_promises(tmp_path, scene):
    assert explore(tmp_path, scene, recovery_share=0.02) > 10


def test_a_crash_while_a_log_that_ends_before_its_start_is_begun_anew(tmp_path):
    last = moments_of(tmp_path / "live", *SCENES["checkpoint"])[-1]
    explorer = Explorer(tmp_path / "crashed", random.Random(1), random_cuts=6, recovery_share=1)
    explorer.crash_at([last])


def test_a_topic_id_that_a_start_wrote_again_outlasts_the_last_segment(tmp_path):
    moment = None
    for _ in range(2):  # each cut leaves a log that ends before its start, and was never flushed
        with closing(World(tmp_path / "live", moment)) as world:
            for action in [("append", "a"), ("roll",), ("append", "b"), ("delete_records", 1)]:
                world.do(*action)
        moment = world.now().with_power_cut(lose_bytes)
    Explorer(tmp_path / "crashed", random.Random(1), recovery_share=1).crash_at([moment])


def test_a_log_that_has_only_deleted_records_misses_no_leader_epochs(tmp_path):
    with closing(World(tmp_path / "live")) as world:
        for action in [("append", "a"), ("append", "b"), ("delete_records", 0.5), ("truncate", 0)]:
            world.do(*action)
        world.do("stop_and_start")
        assert (world.log.start_offset, world.log.end_offset, world.log.notes) == (1, 1, [])


@pytest.mark.parametrize("scene", ["cleaning", "retention"])
def test_no_start_needs_room_on_the_disk(tmp_path, scene):
    for moment in moments_of(tmp_path / "live", *SCENES[scene]):
        with closing(World(tmp_path / "crashed", moment, full=True)) as world:
            world.do("flush")
            world.disk.full = False
            world.do("stop_and_start")
