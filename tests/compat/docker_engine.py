"""A Docker engine in a network namespace of its own, whose bridges and rules touch nothing else.

The namespace reaches no registry, so a stand-in takes the name of the Dockerfile's base: Debian's
Python and a compiler, with local copies of what the build installs through apt and pip.
"""

import os
import re
import shutil
import signal
import subprocess
import sys
import tomllib
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

from harness.processes import REPOSITORY, Child
from harness.waiting import wait_until
from tests.compat.commands import run

CACHE = REPOSITORY / ".cache" / "docker"
TOOLS = ("docker", "dockerd", "debootstrap", "dpkg-scanpackages", "ip", "nsenter")
# Debian's is too old for `up --wait`, so a newer one may lie in the cache.
COMPOSE = shutil.which("docker-compose", path=CACHE / "compose/bin") or "docker-compose"
DEBIAN, DEBIAN_PYTHON = "bookworm", "3.11"
ETCD_IMAGE = "etcd:stand-in"


class Engine:
    def __init__(self, namespace, socket):
        # Whatever the caller's environment says about other engines must not count.
        self._environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("DOCKER_", "COMPOSE_"))
        }
        self._environment |= {
            "DOCKER_HOST": f"unix://{socket}",
            "DOCKER_CONFIG": str(socket.with_name("client")),
            "DOCKER_BUILDKIT": "0",
            "ETCD_IMAGE": ETCD_IMAGE,
        }
        self.enter = ["nsenter", f"--net=/run/netns/{namespace}"]

    def docker(self, *args, **options):
        return run("docker", *args, env=self._environment, **options)

    def compose(self, *args, **options):
        """As typed in the repository's root."""
        command = [COMPOSE, "-p", "repo", *args]
        return run(*command, env=self._environment, cwd=REPOSITORY, **options)

    def add_etcd_image(self):
        """Debian's etcd, on the stand-in for the base."""
        self.docker("create", "--name", "etcd-stand-in", base_name(), "etcd")
        self.docker("cp", "--follow-link", shutil.which("etcd"), "etcd-stand-in:/usr/local/bin/")
        self.docker("commit", "etcd-stand-in", ETCD_IMAGE)
        self.docker("rm", "etcd-stand-in")

    def on_host(self, *command, **options):
        """Run a command where the engine publishes its ports."""
        return run(*self.enter, *command, **options)


@contextmanager
def running_engine(directory: Path):
    namespace, socket = f"cordwood-{uuid.uuid4().hex[:8]}", directory / "sock"
    engine = Engine(namespace, socket)
    with ExitStack() as cleanup:
        run("ip", "netns", "add", namespace)
        cleanup.callback(run, "ip", "netns", "delete", namespace)
        run("ip", "-n", namespace, "link", "set", "lo", "up")
        cleanup.callback(shutil.rmtree, directory / "data", ignore_errors=True)
        places = ["--data-root", directory / "data", "--exec-root", directory / "exec"]
        command = ["dockerd", *places, "-p", directory / "pid", "-H", f"unix://{socket}"]
        daemon = Child([*engine.enter, *command], directory / "log")
        cleanup.callback(daemon.end, signal.SIGTERM)
        wait_until(lambda: not daemon.running or not engine.docker("info", check=False).returncode)
        assert daemon.running, (directory / "log").read_text()
        _import_base(engine)
        yield engine


def base_name():
    (name,) = re.findall(r"^ARG BASE=(\S+)", (REPOSITORY / "docker/Dockerfile").read_text(), re.M)
    return name


def _import_base(engine):
    root = _debian_root()
    _download_wheels(root / "srv/wheels")
    path = "/usr/local/bin:/usr/sbin:/usr/bin"
    environment = f"ENV PATH={path} PIP_NO_INDEX=1 PIP_FIND_LINKS=/srv/wheels"
    with subprocess.Popen(["tar", "-C", root, "-c", "."], stdout=subprocess.PIPE) as tar:
        engine.docker("import", "--change", environment, "-", base_name(), stdin=tar.stdout)


def _debian_root():
    root = CACHE / "root"
    if root.is_dir():
        return root
    partial = root.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    packages = "python3,python3-venv,python3-dev,gcc,libc6-dev,netcat-openbsd"
    run("debootstrap", "--variant=minbase", f"--include={packages}", DEBIAN, partial)
    _leave_nc_to_the_build(partial)
    return partial.rename(root)


def _leave_nc_to_the_build(root):
    debs, downloads = root / "srv/debs", root / "var/cache/apt/archives"
    debs.mkdir()
    shutil.move(next(downloads.glob("netcat-openbsd_*.deb")), debs)
    (debs / "Packages").write_text(run("dpkg-scanpackages", ".", cwd=debs).stdout)
    (root / "etc/apt/sources.list").write_text("deb [trusted=yes] file:/srv/debs ./\n")
    run("chroot", root, "dpkg", "--purge", "netcat-openbsd")
    run("chroot", root, "apt-get", "clean")


def _download_wheels(directory):
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())
    wanted = [*project["build-system"]["requires"], *project["project"]["dependencies"]]
    for name, libraries in project["project"]["optional-dependencies"].items():
        wanted += libraries if name not in ("all", "test", "dev") else []
    target = ["--python-version", DEBIAN_PYTHON, "--only-binary=:all:", "--dest", directory]
    run(sys.executable, "-m", "pip", "download", *target, *wanted)
