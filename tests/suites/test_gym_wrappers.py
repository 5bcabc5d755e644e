"""Gymnasium's own wrappers inside a GymEnv."""

import copy

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from support import assert_identical, play, require_rendering, run_script, started

import rlframe as rl
from rlframe.rendering import gl


def pendulum(**kwargs):
    return gymnasium.make("Pendulum-v1", max_episode_steps=12, **kwargs)


def hopper():
    return gymnasium.make("Hopper-v5", max_episode_steps=12)


def drawn():
    return gymnasium.make("FrozenLake-v1", render_mode="rgb_array", desc=["SF", "FG"])


def pixels(env=None):
    return wrappers.AddRenderObservation(env or drawn())


WRAPPED = {
    "AddRenderObservation": pixels,
    "AddWhiteNoise": lambda: pixels(wrappers.AddWhiteNoise(drawn(), 0.2)),
    "Autoreset": lambda: wrappers.Autoreset(hopper()),
    "ClipAction": lambda: wrappers.ClipAction(hopper()),
    "ClipReward": lambda: wrappers.ClipReward(hopper(), 0, 1),
    "DelayObservation": lambda: wrappers.DelayObservation(hopper(), 2),
    "DiscretizeAction": lambda: wrappers.DiscretizeAction(hopper(), 3, multidiscrete=True),
    "DiscretizeObservation": lambda: wrappers.DiscretizeObservation(pendulum(), 5),
    "DtypeObservation": lambda: wrappers.DtypeObservation(hopper(), np.float32),
    "FilterObservation": lambda: wrappers.FilterObservation(gymnasium.make("Blackjack-v1"), [0, 2]),
    "FlattenObservation": lambda: wrappers.FlattenObservation(hopper()),
    "FrameStackObservation": lambda: wrappers.FrameStackObservation(hopper(), 3),
    "GrayscaleObservation": lambda: wrappers.GrayscaleObservation(pixels()),
    "MaxAndSkipObservation": lambda: wrappers.MaxAndSkipObservation(hopper(), 4),
    "NormalizeObservation": lambda: wrappers.NormalizeObservation(hopper()),
    "NormalizeReward": lambda: wrappers.NormalizeReward(hopper()),
    "ObstructView": lambda: pixels(wrappers.ObstructView(drawn(), 0.1, 8)),
    "OrderEnforcing": lambda: wrappers.OrderEnforcing(hopper()),
    "PassiveEnvChecker": lambda: wrappers.PassiveEnvChecker(hopper()),
    "RecordEpisodeStatistics": lambda: wrappers.RecordEpisodeStatistics(hopper()),
    "RenderCollection": lambda: wrappers.RenderCollection(drawn()),
    "RepeatAction": lambda: wrappers.RepeatAction(hopper(), 5),
    "RescaleAction": lambda: wrappers.RescaleAction(hopper(), np.float32(0), np.float32(2)),
    "RescaleObservation": lambda: wrappers.RescaleObservation(pendulum(), np.float32(0), np.float32(1)),
    "ReshapeObservation": lambda: wrappers.ReshapeObservation(hopper(), (11, 1)),
    "StickyAction": lambda: wrappers.StickyAction(hopper(), 0.5),
    "TimeAwareObservation": lambda: wrappers.TimeAwareObservation(hopper()),
    "TimeLimit": lambda: wrappers.TimeLimit(wrappers.ClipAction(hopper()), 9),
    "TransformAction": lambda: wrappers.TransformAction(hopper(), lambda action: action / 2, None),
    "TransformObservation": lambda: wrappers.TransformObservation(hopper(), lambda obs: obs * 2, None),
    "TransformReward": lambda: wrappers.TransformReward(hopper(), lambda reward: -reward),
}


def wrapped(name):
    return rl.GymEnv(WRAPPED[name]())


def played(env, steps=20):
    """Without `info`, where RecordEpisodeStatistics puts wall time."""
    return [seen[:3] if isinstance(seen, tuple) else seen for seen in play(env, steps)]


@pytest.mark.parametrize("name", WRAPPED)
def test_a_wrapped_env_resumes_after_save_and_deepcopy(name):
    env = started(wrapped(name))
    rl.save(env, "env.rlf")
    copies = rl.load("env.rlf"), copy.deepcopy(env)
    expected = played(env)
    for twin in copies:
        assert_identical(played(twin), expected)


class EveryWrapper(rl.Env):
    """Steps an env under each wrapper, so that one worker serves them all."""

    observation_space = action_space = rl.Discrete(1)

    def __init__(self):
        super().__init__()
        self.envs = {name: started(wrapped(name)) for name in WRAPPED}

    def play_all(self):
        return {name: played(env) for name, env in self.envs.items()}


def test_wrapped_envs_resume_in_a_worker():
    with rl.EnvBatcher(EveryWrapper, n=1, backend="process", seed=0) as batch:
        rl.save(batch, "batch.rlf")
        with rl.load("batch.rlf") as resumed:
            assert_identical(resumed.call("play_all"), batch.call("play_all"))


def test_mujoco_frames_as_observations_resume():
    require_rendering()
    script = """
        import copy
        from test_gym_wrappers import assert_identical, gymnasium, pixels, played, rl, started
        env = started(rl.GymEnv(pixels(gymnasium.make("Reacher-v5", render_mode="rgb_array", width=32, height=32))))
        twin = copy.deepcopy(env)
        expected = played(env, 3)
        assert_identical(played(twin, 3), expected)
    """
    run_script(script, env={"MUJOCO_GL": gl.backend()})  # Gymnasium's own renderer must be told.


class Twice(gymnasium.Wrapper):
    def step(self, action):
        self.env.step(action)
        return self.env.step(action)


@pytest.mark.parametrize(
    ("wrap", "steps", "horizon"),
    [
        (lambda env: wrappers.MaxAndSkipObservation(env, 4), 50, 50),
        (lambda env: wrappers.RepeatAction(env, 3), 67, 67),
        (lambda env: wrappers.TimeLimit(wrappers.RepeatAction(env, 3), 20), 20, 20),
        (Twice, 100, 200),
        (wrappers.Autoreset, 200, 200),
    ],
)
def test_an_episode_is_as_long_as_in_gymnasium_and_the_callers_env_keeps_its_limit(wrap, steps, horizon):
    theirs = wrap(gymnasium.make("Pendulum-v1"))
    env = rl.GymEnv(theirs)
    path = rl.rollout(env, lambda obs: [1], 1000)
    theirs.reset(seed=1)
    expected = [theirs.step(np.ones(1)) for _ in range(steps)]
    assert env.horizon == horizon
    assert list(path["rewards"]) == [step[1] for step in expected]
    assert list(path["truncated"]) == [step[3] for step in expected] == [False] * (steps - 1) + [True]


def test_a_wrapper_sees_the_time_limit_once_and_done_does_not():
    env = rl.GymEnv(wrappers.RecordEpisodeStatistics(pendulum()))
    for _ in range(2):
        env.reset()
        steps = [env.step([0]) for _ in range(15)]
        assert [step.info.get("episode", {}).get("l") for step in steps] == [None] * 11 + [12] + [None] * 3
        assert not any(step.done for step in steps)


def test_an_envs_own_truncation_sets_done_also_at_the_limit():
    class Truncates(gymnasium.Env):
        observation_space = action_space = spaces.Discrete(1)

        def reset(self, **arguments):
            return 0, {}

        def step(self, action):
            return 0, 0.0, False, True, {}

    env = rl.GymEnv(wrappers.RecordEpisodeStatistics(wrappers.TimeLimit(Truncates(), 1)))
    env.reset()
    assert env.step(0).done
