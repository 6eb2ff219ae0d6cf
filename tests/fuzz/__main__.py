import importlib
import importlib.util
import inspect
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import atheris


def use_sanitized(path):
    """Puts a build with AddressSanitizer in the place of the installed one."""
    spec = importlib.util.spec_from_file_location(Path(path).stem, path)
    finder = SimpleNamespace(find_spec=lambda name, *_: spec if name == spec.name else None)
    sys.meta_path.insert(0, finder)


def main(program, name, corpus, *options):
    with atheris.instrument_imports(include=["protocol", "storage"]):
        if path := os.environ.get("FUZZ_SANITIZED"):
            use_sanitized(path)
        target = importlib.import_module(f"tests.fuzz.{name}")
    # Decoders are compiled at run time, where no import hook sees them.
    for decoder in getattr(target, "DECODERS", {}).values():
        for function in filter(inspect.isfunction, decoder.__globals__.values()):
            if function.__globals__ is decoder.__globals__:
                atheris.instrument_func(function)
    Path(corpus).mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(target.seeds()):
        Path(corpus, f"seed-{number}").write_bytes(seed)
    atheris.Setup([program, corpus, *options], target.check)
    atheris.Fuzz()


main(*sys.argv)
