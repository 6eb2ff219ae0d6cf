import subprocess
import sys

import javaproperties

from harness.client import config_text
from harness.processes import REPOSITORY


def cluster_command(broker, *args, status=0):
    """Runs `cordwood cluster` with a stopped broker's settings, and returns what it printed."""
    texts = {key: config_text(value) for key, value in broker.settings.items() if value is not None}
    (file := broker.home / "command.properties").write_text(javaproperties.dumps(texts))
    command = [sys.executable, "-m", "cordwood", "cluster", *args, file]
    done = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr
