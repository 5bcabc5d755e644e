import pickle

import numpy as np
import pytest
from support import assert_identical, pickled, play, require_rendering, started

import rlframe as rl
from rlframe.suites.control_suite.suite import import_suite


@pytest.mark.parametrize(("name", "repeat"), list(zip(rl.CONTROL_SUITE_ENVS, [8, 8, 4, 4, 2, 4, 6, 2], strict=True)))
@pytest.mark.slow
def test_pixels_and_rewards_are_the_suites_own_and_resume(name, repeat):
    require_rendering()
    env, theirs = rl.ControlSuiteEnv(name, seed=3), import_suite().load(*name.split("-"), {"random": 3})
    for _ in range(2):
        env.reset(), theirs.reset()
        action = env.sample_random_action()
        observation, reward, _, _ = env.step(action)
        assert reward == sum((theirs.step(action).reward for _ in range(repeat)), 0.0)
    image = theirs.physics.render(64, 64, camera_id=0).transpose(2, 0, 1)
    theirs.physics.free()
    assert_identical(rl.postprocess_observation(observation, 5), image // 8 * 8)
    assert env.observation_space.contains(observation)
    assert len(pickle.dumps(env)) < 100_000
    twin = pickled(env)
    assert env.get_original_frame().shape == (3, 240, 320)
    assert_identical(play(twin, 3, reset_every=2), play(env, 3, reset_every=2))


def test_uint8_pixels_are_the_plain_image_and_a_stack_of_them_is_stored_once():
    require_rendering()
    env = rl.FrameStack(rl.ControlSuiteEnv("cartpole-balance", seed=3, pixels="uint8"), 3)
    pool = rl.SimpleReplayBuffer(env.spec, 20)
    path = rl.rollout(env, lambda observation: [1.0], 25)
    for step in zip(*map(path.get, ("observations", "actions", "rewards", "dones", "next_observations")), strict=True):
        pool.add_sample(*step)
    assert_identical(pool.as_arrays()["next_observations"], path["next_observations"][5:])
    assert pool.nbytes < 1.3 * 20 * 3 * 64 * 64
    assert_identical(play(pickled(env), 2), play(env, 2))
    assert env.get_original_frame().dtype == np.uint8
    assert_identical(env.reset()[-1], env.physics.render(64, 64, camera_id=0).transpose(2, 0, 1))
    assert env.observation_space.contains(env.reset())
    env.physics.free()


@pytest.mark.parametrize("pixels", ["unit8", np.uint8])
def test_a_misspelt_kind_of_pixels_is_pointed_out(pixels):
    with pytest.warns(UserWarning, match="pixels should be True, False or 'uint8', got"):
        rl.ControlSuiteEnv("cartpole-balance", pixels=pixels)


@pytest.mark.parametrize("name", ["lqr-lqr_2_1", "point_mass-hard", "quadruped-walk", "manipulator-bring_ball"])
def test_other_suite_tasks_resume(name):
    env = started(rl.ControlSuiteEnv(name, pixels=False), 20)
    assert_identical(play(pickled(env), 20), play(env, 20))


def test_the_repeat_stops_at_the_end_of_the_episode():
    env = rl.ControlSuiteEnv("cartpole-balance", max_episode_length=1010, action_repeat=500, pixels=False)
    env.reset()
    steps = [env.step([0]) for _ in range(env.horizon)]
    assert [(step.done, step.info) for step in steps] == [(False, {})] * 2 + [(True, {"TimeLimit.truncated": True})]
    assert env.physics.time() == pytest.approx(10.1)


class HighestNoise:
    def random(self, shape, dtype):
        return np.full(shape, np.nextafter(dtype(1), dtype(0)))


@pytest.mark.parametrize("bits", range(1, 9))
def test_noise_never_moves_a_pixel_into_the_next_bin(bits):
    image = np.arange(256, dtype=np.uint8).repeat(20)
    for rng in (np.random.default_rng(0), HighestNoise()):
        observation = rl.preprocess_observation(image, bits, rng)
        assert observation.dtype == np.float32
        assert_identical(rl.postprocess_observation(observation, bits), image >> (8 - bits) << (8 - bits))
    assert_identical(rl.postprocess_observation(image, bits), image >> (8 - bits) << (8 - bits))
    noise = rl.preprocess_observation(image, bits, np.random.default_rng(0)) + 0.5 - (image >> (8 - bits)) / 2**bits
    assert noise.mean() == pytest.approx(0.5 / 2**bits, rel=0.05)


@pytest.mark.slow
def test_a_batch_shows_the_sizes():
    require_rendering()
    with rl.EnvBatcher(rl.ControlSuiteEnv, ("reacher-easy", 1), n=2) as batch:
        assert (batch.action_repeat, batch.observation_size, batch.action_size) == (4, (3, 64, 64), 2)
        assert (batch.action_range, batch.reset().shape) == ((-1, 1), (2, 3, 64, 64))


def test_a_near_miss_suggests_the_task():
    with pytest.raises(ValueError, match="Did you mean 'cheetah-run'"):
        rl.ControlSuiteEnv("cheetah_run")
