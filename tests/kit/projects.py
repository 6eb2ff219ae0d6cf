"""Users' projects, written to a folder and tested by a pytest of their own."""

import os
import re
import subprocess
import sys
from textwrap import dedent

from harness.processes import REPOSITORY

_NAMED_EXAMPLE = re.compile(r"^```\w+\n(# ([\w/]+\.(?:py|ini))\n.*?)^```", re.DOTALL | re.MULTILINE)
# Only these load: the others in this environment would slow each run.
PLUGINS = ("cordwood.pytest_plugin", "pytest_asyncio.plugin")


def recipes(project="", page_name="testing"):
    """The manual's files whose names begin with that folder, or with none."""
    page = (REPOSITORY / f"docs/{page_name}.md").read_text()
    examples = {path: code for code, path in _NAMED_EXAMPLE.findall(page)}
    assert page.count("```python") == sum(path.endswith(".py") for path in examples)
    return {
        path.rpartition("/")[2]: code
        for path, code in examples.items()
        if path.rpartition("/")[0] == project
    }


def write(folder, files):
    """Beside modules that have the names of the daemon's packages."""
    folder.mkdir(exist_ok=True)
    own = dict.fromkeys(("broker.py", "protocol.py", "storage.py"), "OWNER = 'the user'")
    for name, text in (own | files).items():
        (folder / name).write_text(dedent(text))
    return folder


def run_pytest(folder, *arguments, python=None):
    """Returns its output. With another `python`, plugins are found by their entry points."""
    environment = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
    environment["PYTHONPATH"] = str(folder)
    if python is None:
        environment["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
        arguments += tuple(f"-p{plugin}" for plugin in PLUGINS)
    return subprocess.run(
        [python or sys.executable, "-m", "pytest", "-q", "-pno:cacheprovider", *arguments],
        cwd=folder,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=300,
    ).stdout


def outcomes(output):
    """Such as {"passed": 2, "failed": 1}."""
    summary = re.search(r"^\d+ .* in [\d.]+s", output, re.MULTILINE)
    counts = re.findall(r"(\d+) (passed|failed|error|skipped)", summary[0] if summary else "")
    return {outcome: int(count) for count, outcome in counts}


def assert_passes(folder, *arguments, **options):
    output = run_pytest(folder, *arguments, **options)
    assert outcomes(output).keys() == {"passed"}, output
    return outcomes(output)["passed"]
