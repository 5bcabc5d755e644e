"""Any task, under any wrappers, after any operations, gives what a serial twin gives that was never saved."""

import contextlib
import copy
import os

import mixed
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_identical, pickled

import rlframe as rl

pytestmark = pytest.mark.filterwarnings("error")
EFFORT = int(os.environ.get("RLFRAME_TEST_EFFORT", 1))  # Multiplies the number of examples.
N = 4


class Pair:
    """A batch, and its twin. Each public method is an operation, which takes its arguments from `self.rng`."""

    def __init__(self, features, wrappers, options, backend, backends, seed):
        def make(backend):
            env = rl.EnvBatcher(mixed.task(*features), n=N, seed=seed, backend=backend, workers=2, **options)
            for name in wrappers:
                env = mixed.WRAPPERS[name](env)
            return env

        self.backends, self.rng = backends, np.random.default_rng(seed)
        self.shares_statistics = not {"normalize", "RunningNormalize"}.isdisjoint(wrappers)
        self.batch, self.twin = make(backend), make("serial")
        assert self.batch.backend == backend.replace("auto", "native")

    def _both(self, work):
        assert_identical(work(self.batch), work(self.twin))

    def _actions(self):
        if isinstance(self.twin.action_space, rl.Discrete):
            return self.rng.integers(3, size=N)
        return self.rng.uniform(-1, 1, (N, 2)).astype(self._one_of(float, float, np.float32))

    def _one_of(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def _keywords(self):
        goals = self._one_of(self.rng.normal(size=N), [1, 2, 3, 4], 0.5)
        return self._one_of({}, {"goal": goals}, {"init_state": self.rng.normal(0, 0.02, (N, 8))})

    def _replace_by(self, copied):
        self.batch.close()
        self.batch = copied

    def step(self):
        actions = self._actions()
        self._both(lambda env: env.step(actions))

    def reset(self):
        keywords = self._keywords()
        self._both(lambda env: env.reset(**keywords))

    def restart(self):
        mask, keywords = self.rng.random(N) < 0.5, self._keywords()
        self._both(lambda env: env.restart(mask, **keywords))

    def truncate(self):
        mask, later = self.rng.random(N) < 0.3, self._one_of(False, True)
        self._both(lambda env: env.truncate(mask, after_next_step=later))

    def seed(self):
        seed = int(self.rng.integers(100))
        self._both(lambda env: env.seed(seed))

    def set_attr(self):
        rngs = [np.random.default_rng(seed) for seed in self.rng.integers(100, size=N)]
        name, values = self._one_of(("goal", self.rng.normal(size=N)), ("goal", 2), ("gain", 2.0), ("rng", rngs))
        self._both(lambda env: env.set_attr(name, values))

    def get_attr(self):
        for name in self.twin.get_attr("per_member")[0]:
            np.testing.assert_array_equal(self.batch.get_attr(name), self.twin.get_attr(name))

    def call(self):
        arguments = self._one_of(("shove", 0.1), ("get_body_com", "torso"), ("get_current_obs",))
        self._both(lambda env: env.call(*arguments))

    def get_env(self):
        index, action = int(self.rng.integers(N)), self._actions()[0]

        def go_on_alone(env):
            single = env.get_env(index)
            np.random.seed(0), mixed.random.seed(0)
            seen = [getattr(single.unwrapped.data, name).copy() for name in mixed.EVERYTHING]
            return seen, single.step(action), single.reset(), single.step(action)

        self._both(go_on_alone)

    def member_alone(self):
        """The twin has the same wrappers, so only this shows that they do the same for one env as for a batch."""
        index, actions = int(self.rng.integers(N)), self._actions()
        self._both(lambda env: env.restart(np.arange(N) == index))
        self.step()
        if self.batch.dones[index] or self.shares_statistics:
            return
        alone = self.batch.get_env(index).step(actions[index])
        observations, rewards, dones, info = result = self.batch.step(actions)
        assert_identical(result, self.twin.step(actions))
        reached = info["final_observation"] if dones[index] and "final_observation" in info else observations
        assert_identical((alone.observation, alone.reward), rl.core.trees.take((reached, rewards), index))
        assert alone.done == dones[index] or info["TimeLimit.truncated"][index]

    def set_env(self):
        index, members = int(self.rng.integers(N)), self._one_of(None, self.rng.random(N) < 0.5, 0)
        steps, action = self.rng.integers(3), self._actions()[0]

        def put_back(env):
            single = env.get_env(index)
            for _ in range(0 if self.shares_statistics else steps):
                single.step(action)
            env.set_env(single, members)

        self._both(put_back)

    def copy_members(self):
        sources = self.rng.integers(N, size=N)
        self._both(lambda env: env.copy_members(sources))

    def set_backend(self):
        self.batch.set_backend(self._one_of(*self.backends), self._one_of(1, 2))

    def pickle(self):
        self._replace_by(pickled(self.batch))

    def deepcopy(self):
        self._replace_by(copy.deepcopy(self.batch))

    def save(self):
        rl.save(self.batch, "batch.ckpt")
        self._replace_by(rl.load("batch.ckpt"))

    def refused(self):
        """Only the batch is asked, so the twin shows that nothing has changed."""
        starts = np.zeros((N, 8))
        starts[-1] = np.nan
        with pytest.raises(ValueError, match="init_state"):
            self.batch.reset(init_state=starts)
        with pytest.raises(ValueError, match="action"):
            self.batch.step(self._actions()[1:])

    def fail(self):
        """How far the other members got depends on the backend, so both are replaced by copies from before."""
        self._both(lambda env: env.reset())
        before = copy.deepcopy(self.batch)
        self.batch.set_attr("fuse", np.arange(N) == self.rng.integers(N))
        with pytest.raises(ArithmeticError, match="fuse"):
            self.batch.step(self._actions())
        with pytest.raises(RuntimeError, match="reset"):
            self.batch.step(self._actions())
        with pytest.raises(rl.SaveError, match="reset"):
            pickled(self.batch)
        self.batch.set_attr("fuse", 0)
        self.batch.reset()
        assert np.isfinite(self.batch.step(self._actions()).reward).all()
        self._replace_by(before)


OPERATIONS = [name for name in vars(Pair) if name[0] != "_"]
CASES = {
    "features": st.sets(st.sampled_from(list(mixed.FEATURES)), max_size=9).map(
        lambda chosen: sorted(chosen, key=lambda name: (name != "Chooses", name))  # It makes the others' action.
    ),
    "wrappers": st.lists(st.sampled_from(list(mixed.WRAPPERS)), max_size=3, unique=True),
    "options": st.fixed_dictionaries(
        {
            "auto_reset": st.booleans(),
            "max_path_length": st.sampled_from([None, 3, 6]),
            "env_kwargs": st.fixed_dictionaries(
                {}, optional={"action_noise": st.just(0.1), "keyframe": st.just("home")}
            ),
        }
    ),
    "operations": st.lists(st.sampled_from(OPERATIONS), min_size=4, max_size=12),
    "seed": st.integers(0, 1000),
}


def follow(operations, **case):
    pair = Pair(**case)
    with contextlib.ExitStack() as stack:
        stack.callback(lambda: pair.batch.close())
        pair.reset()
        for name in operations:
            getattr(pair, name)()
            for _ in range(pair.rng.integers(3)):
                pair.step()
        pair.step()
        pair.get_attr()


@settings(max_examples=50 * EFFORT)
@given(backend=st.sampled_from(["native", "auto", "serial"]), **CASES)
def test_a_batch_in_this_process_equals_its_serial_twin(**case):
    follow(backends=("native", "auto", "serial"), **case)


@settings(max_examples=2 * EFFORT)
@given(**CASES)
def test_a_batch_that_moves_through_workers_equals_its_serial_twin(operations, features, **case):
    moves = ["set_backend", *operations[:6], "set_backend"]
    follow(
        moves, features=features or list(mixed.FEATURES)[:6], backend="process", backends=("native", "process"), **case
    )
