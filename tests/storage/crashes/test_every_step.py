"""A crash after every write, rename, sync and unlink, keeping and losing what was not synced."""

import random

import pytest

from storage import flush, folder, offsets, recovery
from storage.producers import Producers
from tests.storage.crashes.explore import Explorer, moments_of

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
    "skipping ahead": (SYNCED, [("skip_ahead", 9)]),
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


def nothing(*arguments):
    return []


def without_sync(original):
    def write(self, name, content, sync):
        original(self, name, content, sync=sync and "checkpoint" not in name)

    return write


def forgetful(original):
    return lambda self, *arguments: original(self, *arguments) and None


BUGS = {  # where it is planted, what shows it, and what the checker says
    "files are not synced": (folder.File, "sync", nothing, "append and roll", "repeat|gone"),
    "folders are not synced": (folder.Folder, "sync", nothing, "append and roll", "is gone"),
    "a deletion is not synced": (folder.Folder, "sync", nothing, "deletion", "is gone|is back"),
    "checkpoints are not synced": (
        folder.Folder,
        "write",
        without_sync(folder.Folder.write),
        "checkpoint",
        "deleted records are back",
    ),
    "a namesake inherits": (offsets.Checkpoints, "clear_name", nothing, "deletion", "too high"),
    "swaps are not finished": (recovery, "recover_swaps", nothing, "cleaning", "value|too high"),
    "aborts are not loaded": (recovery, "resume_aborts", lambda *_: True, "cleaning", "is shown"),
    "aborts are not replayed": (
        Producers,
        "replay",
        forgetful(Producers.replay),
        "recovery",
        "is shown",
    ),
    "snapshots are empty": (
        recovery,
        "parse_snapshot",
        lambda content: Producers(),
        "cleaning",
        "is forgotten",
    ),
    "epochs are not saved": (
        flush,
        "format_epochs",
        lambda entries: b"0\n1\n7 0\n",
        "cleaning",
        "epoch is wrong",
    ),
    "the clean marker stays": (folder.File, "unlink", nothing, "stop and start", "falsely clean"),
}


@pytest.mark.parametrize("bug", BUGS)
def test_a_planted_bug_is_caught(tmp_path, monkeypatch, bug):
    owner, name, replacement, scene, complaint = BUGS[bug]
    monkeypatch.setattr(owner, name, replacement)
    with pytest.raises(AssertionError, match=complaint):
        explore(tmp_path, scene)
