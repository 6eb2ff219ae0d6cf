"""Tests that read a running broker's files see a whole log, whatever its cleaner is doing."""

from itertools import cycle
from pathlib import Path

import pytest

from harness.segments import segment_file, stored_bytes

# How the cleaner replaces the segments at 0 and 1 with one: (base offset, old suffix, new suffix).
RENAMES = [
    (0, ".log.cleaned", ".log.swap"),
    (0, ".log", ".log.deleted"),
    (1, ".log", ".log.deleted"),
    (0, ".log.swap", ".log"),
]


@pytest.mark.parametrize("already_done", range(len(RENAMES)))
@pytest.mark.parametrize("after_each_listing", [[1], [4], [0, 0, 1]])
def test_a_swap_is_seen_whole_or_not_at_all(
    tmp_path, monkeypatch, already_done, after_each_listing
):
    for base, content in enumerate([b"old ", b"older ", b"active"]):
        segment_file(tmp_path, base).write_bytes(content)
    segment_file(tmp_path, 0, ".log.cleaned").write_bytes(b"new ")
    renames, counts, glob = list(RENAMES), cycle(after_each_listing), Path.glob

    def rename(count):
        for base, old, new in renames[:count]:
            segment_file(tmp_path, base, old).rename(segment_file(tmp_path, base, new))
        del renames[:count]

    def outdated_glob(*args):
        paths = list(glob(*args))
        rename(next(counts))
        return paths

    rename(already_done)
    monkeypatch.setattr(Path, "glob", outdated_glob)
    assert stored_bytes(tmp_path) in (b"old older active", b"new active")


def test_a_listing_that_missed_a_renamed_segment_is_not_believed(tmp_path, monkeypatch):
    paths = [segment_file(tmp_path, base) for base in (0, 1)]
    for path, content in zip(paths, [b"new ", b"active"], strict=True):
        path.write_bytes(content)
    listings = iter([paths[1:]])
    monkeypatch.setattr(Path, "glob", lambda *_: next(listings, paths))
    assert stored_bytes(tmp_path) == b"new active"
