import shlex
import sys
from importlib import metadata

import pytest

from broker.runtime.errors import StartupError
from broker.runtime.extras import require_extra


def test_a_missing_extra_is_refused_with_the_line_that_installs_what_it_lacks(monkeypatch):
    declared = ['click>=8; extra == "x"', 'not-here>=2; extra == "x"', 'nor-this; extra == "y"']
    monkeypatch.setattr(metadata, "requires", lambda _: declared)
    with pytest.raises(StartupError, match=r"^a\.key needs the extra cordwood\[x\]") as refusal:
        require_extra("x", "a.key")
    line = str(refusal.value).partition("Install it: ")[2]
    assert shlex.split(line) == [sys.executable, "-m", "pip", "install", "not-here>=2"]

    del declared[1]
    require_extra("x", "a.key")
