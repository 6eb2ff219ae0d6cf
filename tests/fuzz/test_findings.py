"""What the fuzzers have found, and their seeds. These run without atheris."""

import pytest

from protocol.records import kernel
from tests.fuzz import batches, files, requests
from tests.fuzz.files import INSERT, RENAME, RESEAL, edit

FILE_FINDINGS = {
    "a swap is damaged": [edit("00.log", RENAME, 4, b"\x7f" * 8)],
    "aborts must be rebuilt from a damaged segment": [
        edit("06.log", RESEAL, 11, b"0"),
        edit("06.txnindex", INSERT, 216, b"\x7f"),
    ],
}


@pytest.mark.parametrize("finding", FILE_FINDINGS)
def test_damaged_files(finding):
    files.check(b"".join(FILE_FINDINGS[finding]))


@pytest.mark.parametrize("target", [requests, batches], ids=["requests", "batches"])
def test_seeds(target):
    if target is batches and not kernel.COMPILED:
        pytest.skip("the kernel is not built")
    for seed in target.seeds():
        target.check(seed)
