from tests.blackbox.groups.test_compaction import commit_clean_and_reload


def test_a_million_commits_leave_a_megabyte(start_broker):
    commit_clean_and_reload(start_broker, commits=1_000_000, segment_bytes=1 << 20)
