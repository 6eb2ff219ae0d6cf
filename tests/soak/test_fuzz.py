"""Runs each fuzzer for `FUZZ_SECONDS`. Put what it finds in tests/fuzz/test_findings.py."""

import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.fuzz import TARGETS

atheris = pytest.importorskip("atheris", reason="atheris has wheels for few platforms")

ROOT = Path(__file__).parents[2]
SECONDS = int(os.environ.get("FUZZ_SECONDS", "60"))
NATIVE = {"batches": "protocol.records._kernel", "requests": "protocol.codec._native"}


def sanitized(folder, name, source=None):
    """Builds a module with AddressSanitizer, and returns the environment that loads it."""
    source = source or ROOT / f"{name.replace('.', '/')}.pyx"
    c_file, library = folder / "module.c", folder / f"{name}.so"
    translate = [sys.executable, "-m", "cython", "--module-name", name, source, "-o", c_file]
    subprocess.run(translate, check=True)
    includes = [f"-I{sysconfig.get_path('include')}", f"-I{source.parent}"]
    options = ["-fPIC", "-O1", "-g", "-fsanitize=address", *includes]
    # Linked without the compiler's own runtime, whose symbols would hide coverage from atheris.
    subprocess.run(["cc", "-c", *options, c_file, "-o", folder / "module.o"], check=True)
    subprocess.run(["cc", "-shared", folder / "module.o", "-o", library], check=True)
    return {
        "FUZZ_SANITIZED": str(library),
        "LD_PRELOAD": f"{atheris.path()}/asan_with_fuzzer.so libstdc++.so.6",
        "ASAN_OPTIONS": "detect_leaks=0:quarantine_size_mb=16",
        "PYTHONMALLOC": "malloc",
    }


def fuzz(target, folder, environment):
    options = [f"-max_total_time={SECONDS}", "-timeout=20", f"-artifact_prefix={folder}/"]
    options += ["-max_len=1024", "-len_control=0"]
    return subprocess.run(
        [sys.executable, "-m", "tests.fuzz", target, folder / "corpus", *options],
        cwd=ROOT,
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        timeout=SECONDS + 300,
    )


@pytest.mark.parametrize("target", TARGETS)
def test_the_fuzzer_finds_nothing(tmp_path, target):
    run = fuzz(target, tmp_path, sanitized(tmp_path, NATIVE[target]) if target in NATIVE else {})
    print(*re.findall(r"Seed: \d+|Done \d+ runs", run.stdout))
    assert run.returncode == 0, run.stdout[-6000:]
    assert int(re.search(r"Done (\d+) runs", run.stdout)[1]) > 100


def test_a_planted_overrun_in_the_kernel_is_caught(tmp_path):
    for path in (ROOT / "protocol/records").glob("_*.[hp]*"):
        text = path.read_text() if path.suffix in (".h", ".pyx", ".pxi") else ""
        planted = text.replace("size - ATTRIBUTES_AT)\n        ):", "size - 20)\n        ):")
        (tmp_path / path.name).write_text(planted)
    run = fuzz(
        "batches", tmp_path, sanitized(tmp_path, NATIVE["batches"], tmp_path / "_kernel.pyx")
    )
    assert "heap-buffer-overflow" in run.stdout


def test_a_planted_overrun_in_the_codec_is_caught(tmp_path):
    for path in (ROOT / "protocol/codec").glob("_*.p[xy][ix]"):
        planted = path.read_text().replace("<= source.size - source.position:", "<= 2000:")
        (tmp_path / path.name).write_text(planted)
    environment = sanitized(tmp_path, NATIVE["requests"], tmp_path / "_native.pyx")
    output = fuzz("requests", tmp_path, environment).stdout
    assert re.search("heap-buffer-overflow|native == generated", output)
