"""Compaction, and the erasing of one key: both rewrite closed segments without some records."""
