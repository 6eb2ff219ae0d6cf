"""Which reads are handed to a thread first."""

import pytest

from storage.fs import platform
from storage.segment.reading import prefetch
from tests.storage.rig import Rig


@pytest.fixture
def log(tmp_path):
    rig = Rig(tmp_path).start()
    rig.fill(1)
    return rig.log


def test_a_cached_log_needs_no_thread(log):
    assert prefetch(log.segments, 0, 200) is None
    assert not log.read(0, 200, log.end_offset).cold


def test_what_follows_a_cold_range_is_presumed_cold_until_the_log_rests(log, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(platform, "is_cached", lambda *_: False)
        prefetch(log.segments, 0, 200)()
    found = log.read(0, 200, log.end_offset)
    assert found.cold and 0 < found.next_offset < log.end_offset
    assert prefetch(log.segments, found.next_offset, 200) is not None
    log.rest()
    assert prefetch(log.segments, 0, 200) is None


def test_what_is_written_later_is_not_presumed_cold(tmp_path, monkeypatch):
    rig = Rig(tmp_path).start()
    rig.fill(1)
    with monkeypatch.context() as patch:
        patch.setattr(platform, "is_cached", lambda *_: False)
        prefetch(rig.log.segments, 0, 200)()
    found = rig.log.read(0, 1 << 20, rig.log.end_offset)
    rig.fill(1)
    assert prefetch(rig.log.segments, found.next_offset, 200) is None
