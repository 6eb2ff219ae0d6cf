"""What an extra, such as `cordwood[registry]`, still needs. pyproject.toml lists its libraries."""

import re
import shlex
import sys
from importlib import metadata


def install_line(extra: str) -> str | None:
    """The command that installs what the extra lacks, or None if it lacks nothing.

    It names the libraries, not `cordwood[extra]`, so it holds wherever cordwood came from.
    """
    missing = [each for each in _requirements(extra) if not _is_installed(each)]
    return shlex.join([sys.executable, "-m", "pip", "install", *missing]) if missing else None


def _requirements(extra: str) -> list[str]:
    declared = (line.partition(";") for line in metadata.requires("cordwood") or ())
    return [library.strip() for library, _, marker in declared if f'extra == "{extra}"' in marker]


def _is_installed(requirement: str) -> bool:
    return any(metadata.distributions(name=re.split(r"[^\w.-]", requirement)[0]))
