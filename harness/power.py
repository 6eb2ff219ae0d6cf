"""The real daemon on an ext4 image of its own, whose power a test can cut. It needs root.

The image is mounted in a namespace that ends with the test, however the test ends.
"""

import fcntl
import os
import signal
import struct
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from harness.brokers import Cordwood, launch_cordwood
from harness.processes import Child
from harness.waiting import wait_until

IMAGE_BYTES = 512 << 20  # sparse
_LOOP_MAJOR = 7
_EXT4_IOC_SHUTDOWN, _WITHOUT_FLUSHING = 0x8004587D, struct.pack("I", 2)


class Image:
    def __init__(self, home):
        self.mount_point, self._file = home / "disk", home / "disk.img"
        self.mount_point.mkdir()
        self._file.touch()
        os.truncate(self._file, IMAGE_BYTES)
        subprocess.run(["mkfs.ext4", "-q", self._file], check=True)
        self._holder = Child(["unshare", "--mount", "sleep", "infinity"], home / "namespace.log")
        self._process = Path("/proc", str(self._holder.pid))
        wait_until(lambda: (self._process / "comm").read_text() == "sleep\n", "a mount namespace")
        self.enter = ["nsenter", "--mount", f"--target={self._holder.pid}", f"--wd={home}"]
        self._mount()

    def from_outside(self, path):
        return self._process / "root" / path.relative_to("/")

    def shut_down(self):
        """From now on nothing reaches the image: neither file data nor ext4's own journal."""
        root = self.from_outside(self.mount_point)
        descriptor = os.open(root, os.O_RDONLY)
        try:
            # On any other file system, this would take the machine's disk away.
            device = os.fstat(descriptor).st_dev
            assert os.major(device) == _LOOP_MAJOR and device != root.parent.stat().st_dev
            backing = Path(f"/sys/dev/block/{_LOOP_MAJOR}:{os.minor(device)}/loop/backing_file")
            assert self._file.samefile(backing.read_text().rstrip("\n"))
            fcntl.ioctl(descriptor, _EXT4_IOC_SHUTDOWN, _WITHOUT_FLUSHING)
        finally:
            os.close(descriptor)

    def remount(self):
        subprocess.run([*self.enter, "umount", self.mount_point], check=True)
        self._mount()

    def remove(self):
        self._holder.end(signal.SIGKILL)
        self._file.unlink()

    def _mount(self):
        # With so long between its own commits, ext4 hides no missing sync.
        mount = ["mount", "-o", "loop,commit=600", self._file, self.mount_point]
        subprocess.run([*self.enter, *mount], check=True)


class OnImage(Cordwood):
    def __init__(self, home, settings=None):
        super().__init__(home, {"log.dirs": home / "disk" / "data"} | dict(settings or {}))
        self.image = Image(home)

    @property
    def data_dirs(self):
        return [self.image.from_outside(path) for path in super().data_dirs]

    def _launch(self):
        arguments = ["serve", self._settings_path]
        return launch_cordwood(arguments, self.log_path, cwd=self.home, prefix=self.image.enter)


def cut_power(*brokers):
    """Of all at one moment. Their images then have only what was synced, and they can start."""
    for broker in brokers:
        if broker.running:
            os.kill(broker.pid, signal.SIGSTOP)  # no broker lives to see its disk fail
    for broker in brokers:
        broker.image.shut_down()
    for broker in brokers:
        broker.kill()
        broker.image.remount()


@contextmanager
def starter_on_images(broker_starter):
    """As `broker_starter(kind)`, for brokers whose power can be cut."""
    if os.geteuid() or not os.path.exists("/dev/loop-control"):
        pytest.skip("mounting an image needs root and loop devices")
    with ExitStack() as images, broker_starter(OnImage) as start:

        def start_on_image(settings=None, *, started=True):
            broker = start(settings, started=False)
            images.callback(broker.image.remove)
            return broker.start() if started else broker

        yield start_on_image
