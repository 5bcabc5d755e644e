"""`set_env` and `copy_members` through wrappers."""

import copy
import warnings

import numpy as np
import pytest
from subjects import Delay, Nested, Point
from support import assert_identical, pickled, random_action, started
from test_members import points
from test_wrappers import LAYERS, counters

import rlframe as rl
from rlframe.core import trees
from rlframe.env import clock


def rows_of(step, index):
    keys = step.info.keys() & {"effort", "skill", "final_observation", "TimeLimit.truncated"}
    return trees.take((*step[:3], {key: step.info[key] for key in keys}), index)


def assert_go_on_alike(env, index, other, other_index, steps=9):
    """Member `index` of `env` and `other_index` of `other`, which may be the same batch, given the same actions."""
    for _ in range(steps):
        actions = trees.stack([env.action_space.sample()] * env.nenvs)
        found = env.step(actions)
        expected = found if other is env else other.step(actions)
        assert_identical(rows_of(found, index), rows_of(expected, other_index))


STACKS = [[name] for name in LAYERS] + [["limit", "delay", "noise", "skill", "frames", "limit"]]
MORE_LAYERS = LAYERS | {"running": rl.RunningNormalize, "proxy": rl.ProxyEnv, "normalize": rl.normalize}


def stacked(names, env):
    for name in names:
        env = MORE_LAYERS[name](env)
    return env


def out_of_step(env):
    """`env`, with members of different ages."""
    env.reset()
    for member in range(env.nenvs):
        env.restart(np.arange(env.nenvs) == member)
        env.step(random_action(env))
    return env


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("names", [*STACKS, ["normalize", "running", "proxy"]], ids="-".join)
@pytest.mark.parametrize("backend", ["native", "serial"])
def test_a_member_goes_on_as_the_one_that_it_was_given(names, backend):
    env = out_of_step(stacked(names, rl.EnvBatcher(rl.HopperEnv, n=3, seed=0, auto_reset=True, backend=backend)))
    copied, original = copy.deepcopy(env), copy.deepcopy(env)
    env.set_env(env.get_env(0), [2])
    assert_go_on_alike(env, 2, env, 0)
    copied.copy_members([1, 0, 0])
    assert_go_on_alike(pickled(copied), 1, pickled(copied), 2)
    if "running" not in names:
        assert_go_on_alike(copied, 0, original, 1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("names", STACKS, ids="-".join)
@pytest.mark.parametrize("members", [None, 1])
def test_a_new_batch_goes_on_as_one_env_would(names, members):
    single, env = started(stacked(names, Point(seed=3)), 1), stacked(names, points())
    env.set_env(single, members)
    done = False
    while not done and clock.age(single) < 6:
        action = single.action_space.sample()
        observation, reward, done, _ = single.step(action)
        assert_identical(trees.take(env.step(np.array([action] * 3))[:3], 1), (observation, reward, done))


def test_dict_observations_go_along():
    env = out_of_step(stacked(["delay", "noise", "frames"], rl.EnvBatcher(Nested, n=3, auto_reset=True)))
    env.set_env(env.get_env(2), 0)
    assert_go_on_alike(env, 0, env, 2)


def test_a_finished_member_comes_back_to_life():
    env = rl.SkillEnv(counters(1, 9), 2, [0, 1])
    for _ in range(2):
        env.step(np.zeros((2, 1)))
    env.copy_members([1, 0])
    assert env.set_skill(1).any(axis=1).tolist() == [True, False]
    env.set_env(env.get_env(0))
    assert env.set_skill(1).tolist() == [[1, 2, 0, 1]] * 2


def test_a_time_limit_takes_the_age_of_a_bare_env():
    env = rl.TimeLimit(points(), 4)
    env.set_env(started(Point(), 2))
    assert [env.step(np.zeros((3, 2))).done.all() for _ in range(2)] == [False, True]


def test_a_refusal_in_any_layer_changes_nothing():
    def make(core, frames=3, delay=2):
        return rl.FrameStack(rl.ActionDelay(core, delay), frames)

    env = out_of_step(make(points()))
    original, good = copy.deepcopy(env), started(make(Point()))
    unlike = [make(Point(), frames=2), make(Point(), delay=1), make(type("Other", (Point,), {})()), Point(), env]
    for bad in [*map(started, copy.deepcopy(unlike)), make(Point()), None]:
        with pytest.raises((TypeError, ValueError), match=r"env|must"), warnings.catch_warnings(action="ignore"):
            env.set_env(bad, 0)
    for call in (lambda: env.set_env(good, [0, 3]), lambda: env.copy_members([0, 1])):
        with pytest.raises(IndexError):
            call()
    assert_go_on_alike(env, 0, original, 0)


def test_the_user_is_told_of_shared_state_that_cannot_go_along():
    env = started(rl.RunningNormalize(points()), 1)
    earlier = env.get_env(0)
    env.step(np.zeros((3, 2)))
    count = env.obs_rmv.count
    with pytest.warns(UserWarning, match="share obs_rmv, ret_rmv of RunningNormalize"):
        env.set_env(earlier)
    assert env.obs_rmv.count == count
    skills = rl.SkillEnv(points(), 5, "random")
    for call in (lambda: skills.copy_members([0, 0, 0]), lambda: skills.set_env(skills.get_env(1))):
        with pytest.warns(UserWarning, match="SkillEnv draws for all members from one rng"):
            call()


def test_state_never_skips_a_layer_with_a_step_of_its_own():
    class Bonus(rl.NormalizedEnv):
        def step(self, action):
            return super().step(action)

    for cls in (Delay, Bonus):
        with pytest.raises(NotImplementedError, match=rf"Define {cls.__name__}\.set_env"):
            cls(points()).set_env(cls(Point()))
        with pytest.raises(NotImplementedError, match=rf"Define {cls.__name__}\.copy_members"):
            cls(points()).copy_members([0, 0, 0])


class Remembering:
    def reset(self, dones=None):
        pass

    def get_actions(self, observations):
        return np.zeros((len(observations), 3)), {}


def test_an_options_policy_that_may_remember_is_named_when_members_are_copied():
    options = rl.OptionEnv(rl.SkillEnv(rl.make("hopper", 2), 2), Remembering(), 2)
    options.reset()
    for copying in (lambda: options.get_env(0), lambda: options.copy_members([0, 0])):
        with pytest.warns(UserWarning, match="share one Remembering"):
            copying()
