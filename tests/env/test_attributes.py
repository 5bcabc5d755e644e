import gymnasium
import numpy as np
import pytest
from support import assert_identical, pickled, play, started

import rlframe as rl


def test_a_name_belongs_to_the_outermost_layer_that_has_it():
    core = rl.HopperEnv()
    core.gamma = core._hidden = 0.5
    inner = rl.RunningNormalize(core)
    env = rl.TimeLimit(inner, 5)
    assert env.set_wrapper_attr("gamma", 0.25) and env.set_wrapper_attr("_hidden", 1)
    assert (inner.gamma, core.gamma, core._hidden) == (0.25, 0.5, 1)
    assert (env.get_wrapper_attr("gamma"), env.get_wrapper_attr("_hidden")) == (0.25, 1)


def test_a_name_that_no_layer_has_goes_to_the_outermost_if_forced():
    env = rl.normalize(rl.HopperEnv())
    assert not env.set_wrapper_attr("novel", 1, force=False) and not env.has_wrapper_attr("novel")
    with pytest.raises(AttributeError, match="novel"):
        env.get_wrapper_attr("novel")
    assert env.set_wrapper_attr("novel", 1) and vars(env)["novel"] == 1
    with pytest.raises(AttributeError, match="gravty"):
        env.set_wrapper_attr("model.opt.gravty", 1)


@pytest.mark.parametrize("make", [rl.HopperEnv, lambda: rl.GymEnv("Hopper-v5")])
def test_dotted_names_write_into_mujocos_arrays_and_are_saved(make):
    env = started(rl.normalize(make()))
    gravity = env.get_wrapper_attr("model.opt.gravity")
    env.set_wrapper_attr("model.opt.gravity", [0, 0, -1])
    env.set_wrapper_attr("model.opt.timestep", 0.001)
    env.set_wrapper_attr("data.qvel", 0.5)
    assert gravity.tolist() == [0, 0, -1] and env.get_wrapper_attr("data.qvel").tolist() == [0.5] * 6
    for name, bad in [("data.qpos", [1.0]), ("data.qpos", "high"), ("model.geom_contype", 0.5)]:
        with pytest.raises(ValueError, match=rf"{name} must .*shape \("):
            env.set_wrapper_attr(name, bad)
    assert_identical(play(pickled(env), 5), play(env, 5))


@pytest.mark.parametrize("library", ["gymnasium", "gym"])
def test_names_reach_the_env_inside_a_gym_env(library):
    env = started(rl.TimeLimit(rl.GymEnv("Pendulum-v1", library=library), 50))
    env.set_wrapper_attr("g", 1.0)
    assert env.get_wrapper_attr("g") == env.unwrapped.env.unwrapped.g == 1.0
    assert_identical(play(pickled(env), 5), play(env, 5))


def test_a_wrapper_of_gymnasium_comes_before_its_env():
    made = gymnasium.wrappers.TransformReward(gymnasium.make("Pendulum-v1"), abs)
    made.unwrapped.func = None
    env = started(rl.GymEnv(made))
    env.set_wrapper_attr("func", np.sign)
    assert env.step(np.zeros(1)).reward == -1 and made.unwrapped.func is None


def test_an_env_that_is_saved_by_replay_never_loses_an_assignment():
    env = rl.GymEnv("LunarLander-v3", enable_wind=True, wind_power=1.0)
    env.reset()
    env.step(0)
    env.set_wrapper_attr("wind_power", 20.0)
    loaded = pickled(env)
    assert_identical(loaded.step(0), env.step(0))
    assert_identical(play(pickled(env), 5), play(env, 5))
    with pytest.raises(ValueError, match="a save would lose the change"):
        env.set_wrapper_attr("world.gravity", (0, -1))
