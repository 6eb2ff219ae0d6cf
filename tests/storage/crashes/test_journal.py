"""Crashes of a whole data directory, whose logs count on its journal, and bugs that they show."""

import random

import pytest

from storage.journal import file, frames, journal
from storage.journal.file import JournalFile
from storage.journal.journal import Journal
from tests.storage.crashes.explore import Explorer, moments_of
from tests.storage.crashes.replica import Replica
from tests.storage.crashes.test_every_step import WRITES
from tests.storage.crashes.world import World

SYNC = ("sync",)


def to(index, *actions):
    return [("turn_to", index), *actions]


BOTH = [*to(1, ("append", "a", 2)), *to(0, ("append", "b", 2)), SYNC]
COMMITTED = [*WRITES, *BOTH]  # over several segments, in folders that were never synced

SCENES = {  # how things stand, and what is crashed
    "commits": ([], [*BOTH, *to(2, ("append", "c", 1)), *to(0, *WRITES[:5]), SYNC]),
    "a log that syncs its own segment": (
        BOTH,
        [("append_past_the_journal", "c"), ("append", "d"), *BOTH, ("append", "e"), SYNC],
    ),
    "a checkpoint under way": (BOTH, [("begin_freeing", True), *BOTH, ("finish_freeing",)]),
    "a reused file": (
        [*COMMITTED, ("free_journal", True), ("truncate", 0.1)],
        [("append", "abc"), SYNC, ("append", "e"), SYNC],
    ),
    "a partition that is offline": (BOTH, [("free_journal", False, 1), ("append", "c"), SYNC]),
    "retention": ([*WRITES[:5], ("roll",), ("flush",), *BOTH], [("retain", 0)]),
    "cleaning": (
        [("append", "ab"), SYNC, ("free_journal",), ("append", "a"), SYNC, ("roll",)],
        [("clean",)],
    ),
    "truncation": ([*WRITES[:4], SYNC], [("truncate", 0.4), ("append", "e"), SYNC]),
    "DeleteRecords": (COMMITTED, [("delete_records", 0.7), ("append", "a"), SYNC]),
    "deletion": (BOTH, [("delete_and_create",), ("append", "e"), SYNC]),
    "stop and start": (BOTH, [("stop_and_start",)]),
}


def explore(root, scene, seed=1, **thoroughness):
    print("seed", seed)
    explorer = Explorer(root / "crashed", random.Random(seed), **thoroughness)
    explorer.crash_at(moments_of(root / "live", *SCENES[scene]))
    return explorer.recoveries


@pytest.mark.parametrize("scene", SCENES)
def test_the_directory_keeps_its_promises(tmp_path, scene):
    assert explore(tmp_path, scene, recovery_share=0.002) > 10


def test_a_second_crash_at_every_step_of_replay(tmp_path):
    last = moments_of(tmp_path / "live", [], BOTH)[-1]
    explorer = Explorer(tmp_path / "crashed", random.Random(1), recovery_share=1)
    explorer.crash_at([last])
    assert explorer.recoveries > 30


def nothing(*arguments):
    return []


def believing_any_generation(generation, content):
    return frames.parse_frames(content[: len(generation)] or generation, content)


def without_regard_to_what_lies_before(self, log, batches, size, original=Journal.note_write):
    original(self, log, batches, size)
    if waiting := self._waiting.get(log.id):
        waiting.first_offset = 0


def finishing_unflushed(self, offline=None, original=World.finish_freeing):
    if self._freeing:
        self._freeing.log_ids.clear()
    original(self, offline)


def by_partition_alone(self, log_id, folder):
    holders = [each.contents.extents for each in self._closed if each.first_segments]
    found = [e for each in holders for key in each if key[-4:] == log_id[-4:] for e in each[key]]
    return journal.replay(found, folder)


def unsynced_name(self, entries, original=JournalFile.append):
    self._handle = self._handle or self._open()
    original(self, entries)


def unreleased(self, *arguments, original=Replica.__init__):
    original(self, *arguments[:-1], release=nothing)


LOST = "would repeat|is gone|is missing|left damage"
BACK = "never written|are back|left damage|wrong value"
BUGS = {  # where it is planted, what shows it, and what the checker says
    "replay is skipped": (Journal, "replay", nothing, "commits", LOST),
    "the file's name is not synced": (JournalFile, "append", unsynced_name, "commits", LOST),
    "a commit covers a write that it left out": (
        Journal,
        "note_write",
        without_regard_to_what_lies_before,
        "a log that syncs its own segment",
        LOST,
    ),
    "a checkpoint flushes nothing": (
        World,
        "finish_freeing",
        finishing_unflushed,
        "a checkpoint under way",
        LOST,
    ),
    "an old generation is believed": (
        file,
        "parse_frames",
        believing_any_generation,
        "a reused file",
        BACK,
    ),
    "an offline partition's entries are dropped": (
        JournalFile,
        "copy_of",
        lambda files, ids: JournalFile.new(files[0].file.folder, None),
        "a partition that is offline",
        LOST,
    ),
    "retention does not release": (Replica, "__init__", unreleased, "retention", BACK),
    "cleaning does not release": (Replica, "__init__", unreleased, "cleaning", BACK),
    "truncation does not release": (Replica, "__init__", unreleased, "truncation", BACK),
    "a namesake inherits entries": (Journal, "replay", by_partition_alone, "deletion", BACK),
}


@pytest.mark.parametrize("bug", BUGS)
def test_a_planted_bug_is_caught(tmp_path, monkeypatch, bug):
    owner, name, replacement, scene, complaint = BUGS[bug]
    monkeypatch.setattr(owner, name, replacement)
    with pytest.raises(AssertionError, match=complaint):
        explore(tmp_path, scene)
