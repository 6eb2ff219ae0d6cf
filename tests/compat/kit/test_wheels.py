"""The kit as users get it: from a wheel, in a clean environment, on each Python."""

import os
import shutil
from pathlib import Path

import pytest

from tests.compat.commands import run
from tests.compat.test_packaging import kernels, source  # noqa: F401
from tests.kit.projects import assert_passes, recipes, write

pytestmark = [pytest.mark.cordwood_only("our test kit"), pytest.mark.long]

FOR_RECIPES = ("pytest", "pytest-asyncio", "confluent-kafka", "fastapi", "httpx", "faststream")


def find_python(version):
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    for python in (*pyenv.glob(f"versions/{version}.*/bin/python"), f"python{version}"):
        if shutil.which(python) and not run(python, "-c", "", check=False).returncode:
            return python
    pytest.skip(f"needs CPython {version}, in pyenv or on the PATH")


@pytest.mark.parametrize("version", ["3.11", "3.12", "3.13"])
def test_the_recipes_pass_on_a_wheel(source, tmp_path, version):  # noqa: F811
    venv, python = tmp_path / "venv", tmp_path / "venv/bin/python"
    run(find_python(version), "-m", "venv", venv)
    pip = (python, "-m", "pip")  # ours may be too old for that Python
    run(*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, source)
    (wheel,) = tmp_path.glob(f"cordwood-*-cp{version.replace('.', '')}-*.whl")
    run(*pip, "install", wheel, *FOR_RECIPES)
    assert kernels(venv)
    for project in ("", "fastapi", "faststream"):
        assert_passes(write(tmp_path / f"{project}project", recipes(project)), python=python)
    shutil.rmtree(venv)
