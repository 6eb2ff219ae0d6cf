"""Runs the daemon's command line, in a process that was started for it.

The daemon's packages have common names (`broker`, `storage`, `protocol`), so an installation keeps
them in a private folder, and only this process puts that folder on its path.
"""

import importlib
import os
import sys


def main() -> None:
    """Run the `cordwood` command. It takes over `sys.path`, so it is no library call."""
    if not sys.flags.safe_path:
        # As `python -P` would, without a second start: nothing in the user's working directory
        # may stand in for a library.
        del sys.path[0]
    sys.path.insert(0, _daemon_folder())
    importlib.import_module("broker.cli.main").main()


def _daemon_folder() -> str:
    """The private folder of an installation, or the root of a checkout."""
    package = os.path.dirname(os.path.abspath(__file__))
    private = os.path.join(package, "_daemon")
    return private if os.path.isdir(private) else os.path.dirname(package)
