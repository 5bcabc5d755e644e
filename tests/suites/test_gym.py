import argparse
import copy
import ctypes
import pickle
from pathlib import Path

import gymnasium
import imageio_ffmpeg
import numpy as np
import pytest
from gymnasium import spaces
from support import assert_identical, pickled, play, require_rendering, run_script, started

import rlframe as rl

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


class Custom(gymnasium.Env):
    observation_space = spaces.Dict(
        counts=spaces.MultiDiscrete([2, 3], start=[1, 0]),
        pair=spaces.Tuple([spaces.MultiBinary(3), spaces.Discrete(2)]),
    )
    action_space = spaces.MultiDiscrete([2, 2])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space = copy.deepcopy(self.observation_space)
        self.observation_space.seed(int(self.np_random.integers(99)))
        self.total = (options or {}).get("total", 0)
        return self.observation_space.sample(), {}

    def step(self, action):
        self.total += action.sum()
        return self.observation_space.sample(), self.total, False, False, {}


class WithHandle(gymnasium.Env):
    """Keeps its position behind a C pointer. With `keeps`, the position outlasts a reset."""

    observation_space, action_space, keeps = spaces.Box(-np.inf, np.inf, (1,), float), spaces.Discrete(2), False

    def __init__(self):
        self.handle = ctypes.pointer(ctypes.c_double(0))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.handle[0] = self.handle[0] * self.keeps + self.np_random.random()
        return np.array([self.handle[0]]), {}

    def step(self, action):
        self.handle[0] += action + self.np_random.random()
        return np.array([self.handle[0]]), 0.0, False, False, {}


class Remembers(WithHandle):
    keeps = True


class Registered(Remembers):
    pass


class Lossy:
    value = 0

    def __reduce__(self):
        return Lossy, ()


def logged(folder="log"):
    return [tuple(map(float, line.split(","))) for line in Path(folder, "episodes.csv").read_text().splitlines()[1:]]


@pytest.mark.parametrize("name", ["Hopper-v5", "Pendulum-v1", "BipedalWalker-v3", "Blackjack-v1"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_it_gives_gymnasiums_own_numbers(name, dtype):
    ours, theirs = rl.GymEnv(name, seed=4), gymnasium.make(name)
    assert_identical(ours.reset(), theirs.reset(seed=4)[0])
    for _ in range(10):
        action = ours.action_space.sample()
        action = action.astype(dtype) if np.ndim(action) else action
        step, expected = ours.step(action), theirs.step(action)
        assert_identical(step[:3], (expected[0], float(expected[1]), expected[2]))


def test_the_time_limit_becomes_the_horizon_and_other_wrappers_stay():
    ready = gymnasium.wrappers.TransformReward(gymnasium.make("Pendulum-v1", max_episode_steps=7), np.sign)
    for env in (original := rl.GymEnv(ready), rl.Serializable.clone(original), pickled(original)):
        env.reset()
        assert [env.step([0])[1:3] for _ in range(9)] == [(-1, False)] * 9
        assert (env.env_id, env.horizon) == ("Pendulum-v1", 7)
        assert list(rl.rollout(rl.normalize(env), lambda obs: [0], 100)["truncated"]) == [False] * 6 + [True]
    sampler = rl.Sampler(rl.EnvBatcher(rl.GymEnv, (ready,), n=2, auto_reset=True), lambda obs: np.zeros((2, 1)))
    assert sampler.sample(8) == [-7, -7]


def test_an_unknown_env_with_nested_spaces_converts_and_resumes():
    env = rl.GymEnv(Custom())
    assert env.observation_space["counts"] == rl.Box([1, 0], [2, 2], dtype=np.int64)
    assert env.observation_space.contains(env.reset(total=10))
    assert env.step([1, 1]).reward == 12
    assert_identical(play(pickled(env), 30), play(env, 30))


@pytest.mark.parametrize("name", ["BipedalWalker-v3", "LunarLanderContinuous-v3"])
def test_box2d_resumes_in_later_episodes_for_hundreds_of_steps(name):
    env = started(rl.GymEnv(name))
    for _ in range(4):
        play(env, 130, reset_every=110)
        twin = pickled(pickled(env))
        assert_identical(play(twin, 400, reset_every=350), play(env, 400, reset_every=350))


def test_an_env_with_a_handle_is_replayed_verified_or_registered():
    rl.register_gym_state(Registered, lambda env: env.handle[0], lambda env, value: env.handle.__setitem__(0, value))
    for cls in (WithHandle, Registered):
        env = started(rl.GymEnv(cls()), 20)
        assert_identical(play(pickled(env), 20), play(env, 20))
    with pytest.raises(pickle.UnpicklingError, match=r"Remembers\.handle.*register_gym_state"):
        pickled(started(rl.GymEnv(Remembers()), 20))


def test_an_attribute_that_pickles_incompletely_is_caught():
    env = started(rl.GymEnv(Custom()))
    env.env.part = Lossy()
    env.env.part.value = 3
    with pytest.raises(pickle.UnpicklingError, match=r"Custom\.part"):
        pickled(env)


def test_no_episode_is_logged_twice_after_a_resume():
    def episodes(env, n):
        return [rl.rollout(env, lambda obs: [1], 100)["rewards"].sum() for _ in range(n)]

    env = rl.GymEnv("Pendulum-v1", log_dir="log", record_log=True, force_reset=False, max_episode_steps=5)
    returns = episodes(env, 2)
    resumed = pickled(env)
    episodes(env, 3)
    returns += episodes(resumed, 2)
    np.testing.assert_allclose(logged(), [(episode, value, 5) for episode, value in enumerate(returns)])
    started(resumed, 2)
    with pytest.raises(RuntimeError, match="force_reset"):
        resumed.reset()
    episodes(rl.Serializable.clone(env), 1)
    assert (len(logged()), Path("log/episodes.csv.old1").read_text().count("\n")) == (1, 5)


@pytest.mark.parametrize("name", ["CartPole-v1", "Reacher-v5"])
def test_videos_follow_the_schedule(name):
    require_rendering()
    with rl.GymEnv(name, True, rl.FixedIntervalVideoSchedule(2), "log", True) as env:
        for _ in range(3):
            started(env, 3)
        resumed = pickled(env)
    with resumed:
        play(resumed, 1)
    frames = {path.name: imageio_ffmpeg.count_frames_and_secs(str(path))[0] for path in Path("log").glob("*.mp4")}
    assert frames == {"episode-000000.mp4": 4, "episode-000002.mp4": 4, "episode-000002-from-step-3.mp4": 2}
    assert [row[2] for row in logged()] == [3, 3, 4]


def test_schedules_and_bad_arguments():
    assert list(filter(rl.CappedCubicVideoSchedule(), range(2500))) == [*(n**3 for n in range(10)), 1000, 2000]
    assert not rl.NoVideoSchedule()(0)
    with pytest.raises(ValueError, match="record_log=True and a log_dir"):
        rl.GymEnv("CartPole-v1", record_video=True)
    with pytest.raises(ValueError, match="Did you mean: `CartPole`"):
        rl.GymEnv("Cartpole-v1")
    with pytest.raises(ValueError, match="action must be a whole number from 0 to 1"):
        started(rl.GymEnv("CartPole-v1")).step(2)


def test_bipedal_observations_clipping_and_time_limit():
    env = rl.create_env("BipedalWalker-v3", argparse.Namespace(render=False), seed=0)
    observation, raw = started(env).step(np.zeros((1, 4))).observation, env.unwrapped.get_current_obs()
    expected = (raw - env.obs_rms.mean) / np.sqrt(np.maximum(env.obs_rms.var, 1e-4))
    assert_identical(observation, expected.astype(np.float32)[None])
    assert (env.obs_norm(np.full(24, 1e3)).max(), env.horizon) == (20, 1600)
    env.set_training_off()
    assert (env.obs_norm(np.full(24, 1e3)).max(), env.is_training) == (10, False)
    short = rl.to_gym(rl.BipedalEnv(gymnasium.make("BipedalWalker-v3", max_episode_steps=2), None))
    short.reset()
    assert [short.step(np.zeros(4))[2:4] for _ in range(2)] == [(False, False), (False, True)]


def test_bipedal_statistics_load_from_our_file_and_from_other_codes():
    env, other = started(rl.create_env("BipedalWalker-v3")), rl.create_env("BipedalWalker-v3")
    env.reset_running_stats("stats")
    other.load_running_average("stats")
    assert_identical(other.obs_norm(np.ones(24)), env.obs_norm(np.ones(24)))
    run_script("""
        import pickle, numpy as np
        class RunningMeanStd:
            def __init__(self):
                self.mean, self.var, self.count = np.ones((1, 24), "f4"), np.full((1, 24), 4.0), 10
        pickle.dump(RunningMeanStd(), open("stats/obs_rms_BipedalWalker-v3.pkl", "wb"))
    """)
    other.load_running_average("stats")
    assert (other.obs_norm(np.full(24, 5)) == 2).all()
    Path("stats/obs_rms_BipedalWalker-v3.pkl").write_bytes(b"junk")
    with pytest.raises(ValueError, match="does not hold"):
        other.load_running_average("stats")
    assert other.obs_rms.count == 10
