"""What a crash leaves is no damage, so `verify` must not call it that."""

import random
from pathlib import Path

import pytest

from broker.cli.verification.directory import verify
from tests.storage.crashes import test_every_step, test_journal
from tests.storage.crashes.disk import Disk, lose_all, lose_at_random, lose_bytes
from tests.storage.crashes.explore import moments_of

SCENES = {
    **test_every_step.SCENES,
    **{f"journal: {name}": scene for name, scene in test_journal.SCENES.items()},
}
MOMENTS_PER_SCENE = 4


@pytest.mark.parametrize("scene", SCENES)
def test_verify_finds_no_damage_after_a_crash(tmp_path, scene):
    dice, root = random.Random(1), tmp_path / "data"
    moments = moments_of(root, *SCENES[scene])
    for moment in dice.sample(moments, min(len(moments), MOMENTS_PER_SCENE)):
        cuts = map(moment.with_power_cut, (lose_all, lose_bytes, lose_at_random(dice)))
        for outcome in (moment, *cuts):
            Disk(root, outcome.nodes)
            if (root / "meta.properties").exists():
                damage = verify(root).damage
                # These directories belong to no broker, and so have no metadata.
                found = [each for each in damage if Path(each.file).name != "metadata.sqlite3"]
                assert found == [], moment.step
