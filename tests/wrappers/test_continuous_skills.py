"""ContinuousSkillEnv, in what it does not share with SkillEnv."""

import warnings

import numpy as np
import pytest
from cases import hoppers
from support import assert_identical

import rlframe as rl


def along_skill(obs, action, next_obs, skill):
    return ((next_obs - obs)[..., :2] * skill).sum(-1)


def test_random_skills_are_uniform_on_the_sphere():
    env = rl.ContinuousSkillEnv(rl.EnvBatcher(rl.PointEnv, n=50, seed=0), 3)
    skills = np.concatenate([env.split(env.reset())[1] for _ in range(40)])
    assert np.allclose(np.linalg.norm(skills, axis=1), 1)
    # On a sphere in three dimensions, each coordinate is uniform.
    assert np.abs(np.sort(skills, axis=0) - np.linspace(-1, 1, len(skills))[:, None]).max() < 0.08


def test_a_given_vector_is_kept_and_never_shared():
    given = np.array([3.0, -4.0])
    env = rl.ContinuousSkillEnv(rl.HopperEnv(seed=0), 2, given, along_skill)
    given[:] = env.z[:] = 0
    before = env.reset()
    after, reward, _, info = env.step(np.ones(3))
    assert reward == ((after - before)[:2] * [3, -4]).sum()
    assert info["skill"].tolist() == after[-2:].tolist() == [3, -4]
    info["skill"][:] = 0
    assert env.z.tolist() == [3, -4]
    assert env.observation_space.contains(after)


def test_a_member_that_restarts_draws_anew_and_its_last_step_has_the_old_skill():
    env = rl.ContinuousSkillEnv(hoppers(seed=0, auto_reset=True), 3)
    old = env.z
    env.truncate([False, True, False], after_next_step=True)
    observations, _, _, info = env.step(np.zeros((3, 3)))
    assert_identical([info["skill"], info["final_observation"][1, -3:], observations[:, -3:]], [old, old[1], env.z])
    assert (env.z != old).any(axis=1).tolist() == [False, True, False]


def test_a_member_takes_its_vector_along():
    env = rl.ContinuousSkillEnv(hoppers(seed=0), 3, np.eye(3))
    env.set_attr("z", [[1, 2, 3]], members=[1])
    env.set_env(alone := env.get_env(1), [0])
    env.copy_members([0, 2, 0])
    assert env.z.tolist() == [[1, 2, 3], [0, 0, 1], [1, 2, 3]]
    assert_identical(env.step(np.ones((3, 3))).observation[2], alone.step(np.ones(3)).observation)


@pytest.mark.parametrize("skill", [1, [1.0], [np.nan, 0], np.zeros((2, 2)), "best"])
def test_a_bad_vector_is_refused(skill):
    env = rl.ContinuousSkillEnv(hoppers(), 2, [1, 0])
    with pytest.raises(ValueError, match="skill must be 2 finite numbers, or 3 rows of them"):
        env.reset(skill=skill)
    assert env.z.tolist() == [[1, 0]] * 3


def test_it_passes_check_env():
    rl.check_env(rl.ContinuousSkillEnv(rl.HopperEnv(seed=0), 2, reward_fn=along_skill))


@pytest.mark.parametrize(
    "wrap",
    [
        rl.RunningNormalize,
        lambda env: rl.NormalizedEnv(env, normalize_obs=True),
        lambda env: rl.ObservationNoise(env, 1),
    ],
)
def test_a_wrapper_that_would_change_the_vector_warns_unless_an_option_hides_it(wrap):
    skilled = rl.ContinuousSkillEnv(rl.HopperEnv(), 2)
    with pytest.warns(UserWarning, match="Put it inside"):
        wrap(rl.TimeLimit(skilled, 5))
    with warnings.catch_warnings(action="error"):
        wrap(rl.OptionEnv(skilled, lambda observation: np.zeros(3), 2))
        rl.NormalizedEnv(skilled)
