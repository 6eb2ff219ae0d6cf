"""What users install: a wheel, a source archive and a git URL, away from the checkout."""

import os
import shutil
import signal
import sys
import zipfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from cordwood import __version__
from harness.brokers import log_entries
from harness.client import Client
from harness.processes import LOOPBACK, REPOSITORY, Child, free_port
from harness.waiting import wait_until
from tests.compat.commands import run

pytestmark = pytest.mark.cordwood_only("our packaging")

DAEMON_PACKAGES = ("broker", "storage", "protocol")
NEED_AN_EXTRA = (
    *("broker.registry.formats.", "broker.security.jwks", "broker.security.tokens"),
    *("broker.bucket.", "broker.admin.routes.bucket", "broker.cli.bucket_copy"),
    *(f"storage.remote.{name}" for name in ("bucket", "copier", "history", "points", "sweep")),
)
NO_COMPILER = os.environ | {"CC": "false"}
PIP = (sys.executable, "-m", "pip")


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A repository of the work tree's files, so that no build touches the checkout."""
    copy = tmp_path_factory.mktemp("source")
    listing = run("git", "ls-files", "-z", "-c", "-o", "--exclude-standard", cwd=REPOSITORY).stdout
    for name in listing.split("\0"):
        if (REPOSITORY / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY / name, copy / name)
    # Stands for any data file in a folder that is no package.
    (copy / "broker/assets/fonts").mkdir(parents=True)
    (copy / "broker/assets/fonts/sample.woff2").touch()
    author = ["-c", "user.name=tests", "-c", "user.email=tests@localhost"]
    for command in (["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "Copy"]):
        run("git", *command, cwd=copy)
    return copy


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    """Built from the source archive, which proves that complete as well."""
    output = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", output, source)
    (wheel,) = output.glob("*.whl")
    return wheel


@pytest.fixture(scope="module")
def from_wheel(wheel, tmp_path_factory):
    return install(wheel, tmp_path_factory.mktemp("venv"))


def install(requirement, venv, **options):
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    run(*PIP, "--python", venv / "bin/python", "install", requirement, **options)
    return venv


def kernels(venv):
    return list(venv.glob("lib/*/site-packages/cordwood/_daemon/protocol/*/*.so"))


@contextmanager
def serving(command, directory, **environment):
    """Runs `command`, checks that records go in and out, and yields its log entries."""
    port, log = free_port(), directory / "log"
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    arguments = ["serve", "--override", f"listeners=PLAINTEXT://{LOOPBACK}:{port}"]
    child = Child([*command, *arguments], log, cwd=directory, env=inherited | environment)
    try:
        wait_until(lambda: not child.running or '"ready"' in log.read_text())
        assert child.running, log.read_text()
        with Client(LOOPBACK, port) as client:
            topic = client.create_topic()
            client.produce(topic, b"value" * 100, codec="zstd")
            assert client.values(topic) == [b"value" * 100]
        yield log_entries(log.read_text())
    finally:
        status = child.end(signal.SIGTERM)
    assert status == 0, log.read_text()


def kernel_warnings(entries):
    return [entry for entry in entries if entry["level"] == "warning" and "kernel" in str(entry)]


def test_the_wheel_adds_one_top_level_name(wheel):
    top_level = {Path(name).parts[0] for name in zipfile.ZipFile(wheel).namelist()}
    assert top_level == {"cordwood", f"cordwood-{__version__}.dist-info"}


def test_the_wheel_holds_every_module_and_data_file(source, wheel):
    tracked = run("git", "ls-files", "cordwood", *DAEMON_PACKAGES, cwd=source).stdout.split()
    wanted = {name for name in tracked if not name.endswith((".pyx", "/ruff.toml"))}
    packed = {name.removeprefix("cordwood/_daemon/") for name in zipfile.ZipFile(wheel).namelist()}
    assert {
        name for name in packed if not (name.endswith(".so") or ".dist-info/" in name)
    } == wanted


def test_the_wheel_serves_with_its_kernel(from_wheel, tmp_path):
    assert {path.parent.name for path in kernels(from_wheel)} == {"codec", "records"}
    assert __version__ in run(from_wheel / "bin/cordwood", "--version").stdout
    with serving([from_wheel / "bin/cordwood"], tmp_path) as entries:
        assert not kernel_warnings(entries)
        assert __version__ in [entry.get("version") for entry in entries]


def importable(venv, directory):
    """The daemon's modules that can be imported there, and those that cannot."""
    imports_all = """
import importlib, pathlib, sys, cordwood
private = pathlib.Path(cordwood.__file__).with_name("_daemon")
sys.path.insert(0, str(private))
for path in private.rglob("*.py"):
    name = ".".join(path.relative_to(private).with_suffix("").parts).removesuffix(".__init__")
    try:
        print(importlib.import_module(name).__name__)
    except ModuleNotFoundError:
        print(name, file=sys.stderr)
"""
    done = run(venv / "bin/python", "-I", "-c", imports_all, cwd=directory)
    return done.stdout.split(), done.stderr.split()


def test_the_declared_requirements_cover_every_module_but_the_extras(from_wheel, tmp_path):
    imported, lacking = importable(from_wheel, tmp_path)
    assert "broker.cli.main" in imported
    assert not [each for each in lacking if not each.startswith(NEED_AN_EXTRA)]


@pytest.mark.long
def test_the_extras_cover_the_rest(wheel, tmp_path):
    assert importable(install(f"{wheel}[all]", tmp_path / "venv"), tmp_path)[1] == []


def test_the_registry_says_what_to_install(from_wheel, tmp_path):
    serve = ["serve", "--override", f"cordwood.registry.listener={LOOPBACK}:0"]
    serve += ["--override", f"listeners=PLAINTEXT://{LOOPBACK}:0"]
    serve += ["--override", "cordwood.admin.listener="]
    done = run(from_wheel / "bin/cordwood", *serve, cwd=tmp_path, check=False)
    assert done.returncode and "needs the extra cordwood[registry]" in done.stderr
    assert "pip install 'avro>=" in done.stderr


@pytest.mark.parametrize("command", [["cordwood"], ["python", "-m", "cordwood"]], ids=" ".join)
def test_a_users_own_modules_do_no_harm(from_wheel, tmp_path, command):
    library = tmp_path / "library"
    library.mkdir()
    for directory, names in (
        (library, DAEMON_PACKAGES),
        (tmp_path, (*DAEMON_PACKAGES, "click", "json")),
    ):
        for name in names:
            (directory / f"{name}.py").write_text(f"raise SystemExit('the user has a {name}')")
    program, *arguments = command
    with serving([from_wheel / "bin" / program, *arguments], tmp_path, PYTHONPATH=str(library)):
        assert (tmp_path / "cordwood-data").is_dir()


def test_importing_cordwood_leaves_the_daemons_names_free(from_wheel):
    code = f"import cordwood, importlib.util as u; print(*map(u.find_spec, {DAEMON_PACKAGES}))"
    assert run(from_wheel / "bin/python", "-I", "-c", code).stdout.split() == ["None"] * 3


@pytest.mark.long
def test_a_git_url_installs_and_serves_without_a_compiler(source, tmp_path):
    venv = install(f"git+file://{source}", tmp_path / "venv", env=NO_COMPILER)
    assert not kernels(venv)
    with serving([venv / "bin/cordwood"], tmp_path) as entries:
        assert kernel_warnings(entries)


@pytest.mark.parametrize(
    ("sabotage", "complaint"),
    [
        ("sys.version_info = (3, 9, 0)", "needs Python 3.11 or newer"),
        ("sys.modules['ensurepip'] = None", "needs Python's venv module"),
    ],
)
def test_make_names_what_python_lacks(source, tmp_path, sabotage, complaint):
    (tmp_path / "sitecustomize.py").write_text(f"import sys; {sabotage}")
    environment = {"PATH": os.environ["PATH"], "PYTHONPATH": str(tmp_path)}
    done = run("make", "run", f"PYTHON={sys.executable}", cwd=source, env=environment, check=False)
    assert done.returncode != 0
    assert complaint in done.stderr.splitlines()[0]
    assert not (source / ".venv").exists()
