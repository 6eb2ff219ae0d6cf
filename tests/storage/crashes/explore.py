"""Running a script, and then starting again from each moment at which it could have crashed."""

from contextlib import closing

from tests.storage.crashes.disk import lose_all, lose_at_random, lose_bytes, present
from tests.storage.crashes.replica import IDEMPOTENT, TRANSACTIONAL
from tests.storage.crashes.world import World


def moments_of(root, setup, script):
    """Those of `script` alone."""
    with closing(World(root)) as world:
        for number, action in enumerate([*setup, *script]):
            if setup and number == len(setup):
                world.moments.clear()
            world.do(*action)
            world.check()
    return world.moments


class Explorer:
    def __init__(self, root, dice, random_cuts=1, recovery_share=0.0):
        """`recovery_share` of the steps of each recovery are crashed at in their turn."""
        self._root, self._dice = root, dice
        self._losses = [lose_all, lose_bytes, *[lose_at_random(dice)] * random_cuts]
        self._recovery_share = recovery_share
        self._seen = set()
        self.recoveries = 0

    def crash_at(self, moments, again=True):
        for moment in moments:
            for outcome in [moment, *map(moment.with_power_cut, self._losses)]:
                recovery = self._recover(outcome)
                if again:
                    chosen = [m for m in recovery if self._dice.random() < self._recovery_share]
                    self.crash_at(chosen, again=False)

    def _recover(self, moment):
        case = present(moment.nodes), moment.models, moment.stopped
        if case in self._seen:
            return []
        self._seen.add(case)
        self.recoveries += 1
        try:
            with closing(World(self._root, moment)) as world:
                return [m._replace(step=f"{moment.step}, then {m.step}") for m in world.moments]
        except Exception as error:
            error.add_note(f"after a crash at {moment.step}")
            raise


def random_script(dice, length):
    def append():
        keys = "".join(dice.choices("abcde", k=dice.randint(1, 3)))
        producer_id = dice.choice([-1, *IDEMPOTENT, *TRANSACTIONAL])
        return "append", keys, producer_id, dice.random() < 0.2, dice.choice([0, 0, 1, 4])

    weighted = {
        append: 40,
        lambda: ("end", dice.choice(TRANSACTIONAL), dice.random() < 0.5): 20,
        lambda: (dice.choice(["roll", "flush", "checkpoint"]),): 12,
        lambda: ("clean",): 10,
        lambda: ("sync",): 25,
        lambda: ("turn_to", dice.choice([0, 0, 1, 2])): 8,
        lambda: ("append_past_the_journal", "ab"): 3,
        lambda: ("begin_freeing", dice.random() < 0.7): 4,
        lambda: ("finish_freeing", dice.choice([None, None, 0, 1])): 4,
        lambda: (dice.choice(["start", "stop_and_start"]),): 6,
        lambda: ("retain", dice.choice([0, 500, 1000, 1000])): 2,
        lambda: (dice.choice(["delete_records", "truncate"]), dice.random()): 5,
        lambda: dice.choice([("skip_ahead", 5), ("skip_ahead", -9), ("delete_and_create",)]): 2,
    }
    return [make() for make in dice.choices(list(weighted), weighted.values(), k=length)]
