"""Running the programs that build and install cordwood."""

import subprocess

TIMEOUT = 900  # seconds


def run(*command, check=True, **options):
    done = subprocess.run(
        [str(word) for word in command], capture_output=True, text=True, timeout=TIMEOUT, **options
    )
    assert not (check and done.returncode), f"{command}:\n{done.stdout}{done.stderr}"
    return done
