"""The real daemon, on a disk whose syncs a test can count, hold back and fail.

Run as a script, this is the `cordwood` command with another `Files`. Test and daemon talk through
files in the broker's home: `TOPIC.hold` and `TOPIC.errno` one way, `TOPIC.syncs` the other.
The journal counts as the topic `journal`.
"""

import os
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from harness.brokers import Cordwood
from harness.processes import REPOSITORY, Child
from storage.fs.files import Files

JOURNAL = "journal"


class FaultyFiles(Files):
    def __init__(self):
        self._topics = {}  # by the inode of a segment

    def open(self, path):
        return self._note(super().open(path), path)

    def create(self, path):
        return self._note(super().create(path), path)

    def _note(self, file, path):
        topics = {".log": Path(path).parent.name.rpartition("-")[0], ".journal": JOURNAL}
        self._topics[os.fstat(file.fd).st_ino] = topics.get(Path(path).suffix)
        return file

    def sync(self, file):
        if topic := self._topics.get(os.fstat(file.fd).st_ino):
            with open(f"{topic}.syncs", "ab") as syncs:
                syncs.write(b".")
            while os.path.exists(f"{topic}.hold"):
                time.sleep(0.005)
            if (failure := Path(f"{topic}.errno")).exists():
                number = int(failure.read_text())
                failure.unlink()
                raise OSError(number, os.strerror(number))
        super().sync(file)


class OnFaultyDisk(Cordwood):
    def syncs(self, topic):
        """How many syncs of the topic's batches have begun."""
        counter = self.home / f"{topic}.syncs"
        return counter.stat().st_size if counter.exists() else 0

    @contextmanager
    def holding_syncs(self, topic):
        (hold := self.home / f"{topic}.hold").touch()
        try:
            yield
        finally:
            hold.unlink()

    def fail_next_sync(self, topic, number):
        (self.home / f"{topic}.errno").write_text(str(number))

    def _launch(self):
        command = [sys.executable, "-m", __name__, "serve", self._settings_path]
        environment = os.environ | {"PYTHONPATH": str(REPOSITORY)}
        return Child(command, self.log_path, cwd=self.home, env=environment)


if __name__ == "__main__":
    from broker.cli.main import main
    from broker.replicas import data_directories

    data_directories.Files = FaultyFiles
    main()
