"""Each check on a crashed log fails when a bug is planted."""

import re

import pytest

from protocol.records import kernel
from storage.cleanup.cleaner import transactions
from storage.cleanup.cleaner.round import Round
from storage.directory.directory import LogDirectory
from storage.directory.layout import discarded_name
from storage.fs import folder
from storage.log import append
from storage.log.manifest import Manifest
from storage.log.producers import Producers
from storage.recovery import files
from storage.recovery import quarantine as damage
from storage.recovery import startup as recovery
from storage.segment.segment import Segment
from tests.storage.crashes.test_every_step import explore


def nothing(*arguments):
    return []


def without_sync(original):
    def write(self, name, content, sync):
        original(self, name, content, sync=sync and not re.search("checkpoint|inventory", name))

    return write


def forgetful(original):
    return lambda self, *arguments: original(self, *arguments) and None


def timeless(original):
    return lambda self, offset, timestamp, *rest: original(self, offset, -1, *rest)


def always_aborting(original):
    return lambda self, producer_id, offset, committed: original(self, producer_id, offset, False)


def without_second_segment(original):
    def tidy(self, names):
        bases, snapshots = original(self, names)
        return bases[:1] + bases[2:], snapshots

    return tidy


def discard_without_sync(self, partition, old):
    old.folder.rename(discarded_name(partition))
    return old.folder


def stamp_wrongly(batch, offset, epoch):
    kernel.stamp(batch, offset, epoch + 1)


def claim_all(self):
    self._log.cleaner_offset = self._log.end_offset + 1


BUGS = {  # where it is planted, what shows it, and what the checker says
    "files are not synced": (folder.File, "sync", nothing, "append and roll", "repeat|gone"),
    "folders are not synced": (folder.Folder, "sync", nothing, "append and roll", "is gone"),
    "checkpoints are not synced": (
        folder.Folder,
        "write",
        without_sync(folder.Folder.write),
        "checkpoint",
        "deleted records are back",
    ),
    "what is removed stays listed": (Manifest, "withdraw", nothing, "retention", "reports a loss"),
    "swaps are not finished": (files, "recover_swaps", nothing, "cleaning", "value|too high"),
    "aborts are not loaded": (recovery, "resume_aborts", lambda *_: True, "cleaning", "is shown"),
    "aborts are not replayed": (
        Producers,
        "replay",
        forgetful(Producers.replay),
        "recovery",
        "is shown",
    ),
    "snapshots are empty": (
        files,
        "parse_snapshot",
        lambda content: Producers(),
        "cleaning",
        "is forgotten",
    ),
    "epochs are not loaded": (
        recovery._Recovery,
        "_load_epochs",
        lambda self: True,
        "cleaning",
        "epoch is wrong",
    ),
    "the clean marker stays": (folder.File, "unlink", nothing, "stop and start", "falsely clean"),
    "a deletion is not synced": (
        LogDirectory,
        "discard",
        discard_without_sync,
        "deletion",
        "topic is back",
    ),
    "the cleaner overlooks aborts": (
        transactions,
        "aborted_between",
        nothing,
        "merging",
        "shown|value",
    ),
    "the cleaner drops records": (
        Round,
        "_filter_chunk",
        lambda *_: b"",
        "cleaning",
        "wrong value",
    ),
    "the cleaner claims too much": (Round, "finish", claim_all, "cleaning", "count as clean"),
    "truncation does nothing": (folder.File, "truncate", nothing, "truncation", "still there"),
    "a batch is altered": (append, "stamp", stamp_wrongly, "recovery", "never written"),
    "a segment is overlooked": (
        files.LogFiles,
        "_tidy",
        without_second_segment(files.LogFiles._tidy),
        "recovery",
        "record is missing",
    ),
    "commits count as aborts": (
        Producers,
        "_end_transaction",
        always_aborting(Producers._end_transaction),
        "recovery",
        "is hidden",
    ),
    "a torn tail counts as damage": (
        damage,
        "_next_fitting_batch",
        lambda segment, data, limit: (len(data), True),
        "recovery",
        "left damage",
    ),
    "the largest time is not kept": (Segment, "track", timeless(Segment.track), "recovery", "time"),
}


@pytest.mark.parametrize("bug", BUGS)
def test_a_planted_bug_is_caught(tmp_path, monkeypatch, bug):
    owner, name, replacement, scene, complaint = BUGS[bug]
    monkeypatch.setattr(owner, name, replacement)
    with pytest.raises(AssertionError, match=complaint):
        explore(tmp_path, scene)
