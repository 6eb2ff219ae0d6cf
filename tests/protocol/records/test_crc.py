"""The kernel's CRC-32C, by the processor's instruction and by the tables that stand in for it."""

import ctypes
import random
import subprocess
from pathlib import Path

import pytest

from protocol.records import batch

HEADER = Path(batch.__file__).with_name("_crc32c.h")
WRAPPER = "uint32_t crc(const uint8_t *at, size_t n) { crc32c_prepare(); return crc32c(at, n); }"


@pytest.mark.parametrize("flags", [[], ["-DCRC32C_BY_TABLE"]], ids=["instruction", "tables"])
def test_it_agrees_with_the_library_at_every_length(compiled, tmp_path, flags):
    (source := tmp_path / "crc.c").write_text(HEADER.read_text() + WRAPPER)
    subprocess.run(
        ["cc", "-shared", "-fPIC", *flags, source, "-o", tmp_path / "crc.so"], check=True
    )
    crc = ctypes.CDLL(str(tmp_path / "crc.so")).crc
    crc.restype, crc.argtypes = ctypes.c_uint32, [ctypes.c_char_p, ctypes.c_size_t]
    for size in [*range(40), *range(1530, 1550), 70_001]:
        data = random.Random(size).randbytes(size)
        assert crc(data, size) == batch.crc32c(data)
