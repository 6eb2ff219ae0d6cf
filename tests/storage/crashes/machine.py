"""A state machine in which hypothesis picks the actions, and the moments of the crashes."""

import random
import tempfile
from pathlib import Path

from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from tests.storage.crashes.disk import lose_all, lose_at_random, lose_bytes
from tests.storage.crashes.replica import IDEMPOTENT, TRANSACTIONAL
from tests.storage.crashes.world import World

SHARES = st.floats(0, 1)
APPENDS = st.tuples(
    st.just("append"),
    st.text("abcde", min_size=1, max_size=3),
    st.sampled_from([-1, *IDEMPOTENT, *TRANSACTIONAL]),
    st.sampled_from([False, False, False, True]),
    st.integers(0, 4),
)
ENDS = st.tuples(st.just("end"), st.sampled_from(TRANSACTIONAL), st.booleans())


class LogMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self._temporary = tempfile.TemporaryDirectory()
        self._root = Path(self._temporary.name, "data")
        self.world = World(self._root)

    def teardown(self):
        self.world.close()
        self._temporary.cleanup()

    def _do(self, *actions):
        self.world.moments.clear()
        for action in actions:
            self.world.do(*action)

    @rule(actions=st.lists(APPENDS | ENDS, min_size=1, max_size=8), sync=st.booleans())
    def write(self, actions, sync):
        self._do(*actions, *[("sync",)] * sync)

    @rule(keep_spare=st.booleans())
    def free_journal(self, keep_spare):
        self._do(("free_journal", keep_spare))

    @rule(action=st.sampled_from(["roll", "flush", "checkpoint", "start", "stop_and_start"]))
    def tend(self, action):
        self._do((action,))

    @rule(rounds=st.integers(1, 3), roll=st.booleans())
    def clean(self, rounds, roll):
        self._do(*[("roll",)] * roll, *[("clean",)] * rounds)

    @rule(
        action=st.tuples(st.just("retain"), st.integers(0, 1500))
        | st.tuples(st.sampled_from(["delete_records", "truncate"]), SHARES)
        | st.sampled_from([("skip_ahead", 3), ("delete_and_create",)])
    )
    def remove(self, action):
        self._do(action)

    @rule(share=SHARES, loss=st.sampled_from([None, lose_all, lose_bytes]) | st.integers(0, 999))
    def crash_during_the_last_step(self, share, loss):
        moments = [*self.world.moments, self.world.now()]
        moment = moments[int(share * (len(moments) - 1))]
        if isinstance(loss, int):
            loss = lose_at_random(random.Random(loss))
        self.world.close()
        self.world = World(self._root, moment.with_power_cut(loss) if loss else moment)

    @invariant()
    def agrees_with_the_model(self):
        self.world.check()


def run_machine(number, examples, shrink=True):
    print("seed", number)
    chosen = settings(
        max_examples=examples,
        stateful_step_count=30,
        deadline=None,
        database=None,
        report_multiple_bugs=False,
        phases=[Phase.generate, *[Phase.shrink] * shrink],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(number)(lambda: LogMachine()), settings=chosen)
