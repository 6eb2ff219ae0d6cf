"""Fuzz targets. Each has `seeds()`, and a `check(data)` that raises if it finds a bug.

python -m tests.fuzz TARGET CORPUS_FOLDER [libFuzzer's options]
"""

TARGETS = ("requests", "batches", "files")
