"""The manual's examples, as they stand on its page."""

import pytest

from tests.kit.projects import assert_passes, recipes, write

pytestmark = pytest.mark.cordwood_only("our test kit")


@pytest.mark.parametrize(("project", "tests"), [("", 6), ("fastapi", 1), ("faststream", 1)])
def test_the_recipes_pass(tmp_path, project, tests):
    assert assert_passes(write(tmp_path, recipes(project))) == tests


def test_the_worker_pool_passes(tmp_path):
    assert assert_passes(write(tmp_path, recipes(page_name="worker-pool"))) == 1
