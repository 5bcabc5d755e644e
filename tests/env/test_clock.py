import copy

import golden
import numpy as np
import pytest
from support import pickled

import rlframe as rl
from rlframe.core import checks
from rlframe.env import clock

STILL = np.zeros(3)


class Walk:
    """The methods of an env, in a class that is none."""

    observation_space = action_space = rl.Box(-1, 1, (3,))

    def reset(self):
        self.t = self.episode_steps = "mine"
        return STILL

    def step(self, action):
        return rl.Step(self.action_space.checked("action", action), 0.0, False)


class MixedIn(Walk, rl.Env):
    pass


class Repeating(rl.HopperEnv):
    def reset(self):
        super().reset()
        return self.step(STILL).observation

    def step(self, a, times=2):
        return [super(Repeating, self).step(a) for _ in range(times)][-1]


ENVS = [MixedIn, Repeating, rl.HopperEnv, lambda: rl.normalize(rl.TimeLimit(Repeating(), 9))]


@pytest.mark.parametrize("make", ENVS)
def test_each_step_counts_once_and_the_age_is_saved(make):
    env = make()
    env.reset()
    assert clock.age(env) == 0
    for _ in range(3):
        env.step(STILL)
    with pytest.raises(ValueError):
        env.step(np.zeros(7))
    copies = pickled(env), copy.copy(env), copy.deepcopy(env)
    env.reset()
    assert [clock.age(each) for each in (env, *copies)] == [0, 3, 3, 3]


def test_a_step_keeps_its_own_arguments():
    env = Repeating()
    env.reset()
    env.step(a=STILL, times=3)
    assert clock.age(env) == 1


@pytest.mark.parametrize("make", [*ENVS, lambda: rl.normalize(rl.EnvBatcher(rl.HopperEnv, n=2))])
def test_no_reading_comes_twice(make):
    env = make()
    inner, action = env.unwrapped, STILL if env.nenvs is None else np.zeros((2, 3))
    readings = [clock.reading(env)]
    for move in 2 * [env.reset, env.reset, lambda: env.step(action), inner.reset, lambda: inner.step(action)]:
        move()
        assert clock.reading(env) not in readings
        readings.append(clock.reading(env))


def test_a_time_limit_goes_by_the_age_that_it_is_given():
    env = rl.TimeLimit(MixedIn(), 10)
    env.reset()
    before = clock.reading(env)
    clock.set_age(env, 8)
    assert clock.reading(env) != before
    assert [env.step(STILL).done for _ in range(2)] == [False, True]


def test_an_object_that_is_no_env_has_no_age():
    clock.set_age(env := Walk(), 3)
    assert clock.age(env) is None and vars(env) == {}


@pytest.mark.parametrize(
    ("members", "expected"),
    [
        (None, [0, 1, 2]),
        (-1, [2]),
        ([2, 0, -1], [0, 2]),
        ([], []),
        (range(2), [0, 1]),
        (np.array([1], np.uint8), [1]),
        ([True, False, True], [0, 2]),
    ],
)
def test_members_are_an_index_or_several_or_a_mask(members, expected):
    found = checks.member_indices(members, 3)
    assert found.tolist() == expected and found.dtype == int


@pytest.mark.parametrize("bad", [3, -4, 1.0, True, "0", [0.0, 1.0, 2.0], [True, False], [0, True, 2], [[0], [1, 2]]])
@pytest.mark.parametrize("check", [checks.member_indices, checks.source_indices])
def test_bad_indices_are_refused(check, bad):
    with pytest.raises(checks.MemberIndexError, match="must"):
        check(bad, 3)


def test_sources_are_one_index_for_each_member():
    assert checks.source_indices([-1, 0, 0], 3).tolist() == [2, 0, 0]
    for bad in ([0, 1], [True, False, True], None):
        with pytest.raises(checks.MemberIndexError, match="sources"):
            checks.source_indices(bad, 3)


def test_a_golden_clock_opens():
    for loaded in golden.both_forms(golden.VALUES_FOLDER / "clock.gz"):
        assert (loaded.ages.tolist(), loaded.moves) == ([0, 7], 1)


def test_a_batch_still_sees_which_keywords_a_counted_reset_takes():
    batch = rl.EnvBatcher(lambda: rl.SkillEnv(MixedIn(), 3), n=2, backend="serial")
    assert batch.reset(skill=[2, 1])[:, 3:].argmax(axis=1).tolist() == [2, 1]
    with pytest.raises(TypeError, match="cannot take the keywords"):
        batch.reset(other=1)
    batch.step(np.zeros((2, 3)))
