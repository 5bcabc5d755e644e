"""Every public name of Gymnasium's v5 classes, on the native ids, and assignments through the adapters."""

import copy

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from support import assert_identical, pickled

import rlframe as rl
from rlframe.tasks.v5 import TASKS

COMPARED_APART = {"spec", "unwrapped", "mujoco_renderer", "model", "data", "np_random", "close", "render", "reset"}


def results(get, theirs, skipped=()):
    """What each public name of `theirs` gives. A new method that needs arguments fails here."""
    action = np.full(theirs.action_space.shape, 0.25)
    arguments = {
        "control_cost": (action,),
        "do_simulation": (action, 2),
        "step": (action,),
        "get_body_com": (theirs.model.body(1).name,),
        "set_state": (theirs.init_qpos + 0.01, theirs.init_qvel + 0.1),
        "get_wrapper_attr": ("dt",),
        "has_wrapper_attr": ("dt",),
        "set_wrapper_attr": ("frame_skip", 3),
    }
    names = [name for name in dir(theirs) if name[0] != "_" and name not in {*COMPARED_APART, *skipped}]
    return {name: copy.deepcopy(get(name, *arguments.get(name, ()))) for name in [*names, "_get_obs"]}


def getter(env):
    return lambda name, *args: found(*args) if callable(found := getattr(env, name)) else found


@pytest.mark.parametrize("task", TASKS)
def test_every_public_name_gives_what_gymnasiums_does(task):
    ours, theirs = (gymnasium.make(name).unwrapped for name in (f"native/{task}", task))
    assert isinstance(ours, type(theirs))
    assert set(dir(theirs)) <= set(dir(ours))
    ours.reset(seed=0), theirs.reset(seed=0)
    found, expected = results(getter(pickled(ours)), theirs), results(getter(theirs), theirs)
    assert [name for name in expected if not data_equivalence(found[name], expected[name], exact=True)] == []


@pytest.mark.parametrize("task", TASKS)
def test_a_vector_env_answers_to_the_same_names(task):
    ours, theirs = gymnasium.make_vec(f"native/{task}", 2), gymnasium.make(task).unwrapped
    ours.reset(seed=0), theirs.reset(seed=1)
    refused = {"set_wrapper_attr", "mujoco_renderer", "goal", "goal_pos", "cylinder_pos"} & set(dir(theirs))
    for name in refused:
        with pytest.raises(AttributeError, match="vectorization_mode"):
            ours.get_attr(name)
    skipped = (*refused, "metadata", "step", *(["init_qpos"] if task == "Pusher-v5" else []))
    found = results(lambda *args: ours.call(*args)[1], theirs, skipped)
    expected = results(getter(theirs), theirs, skipped)
    assert [name for name in expected if not data_equivalence(found[name], expected[name])] == []


def test_copies_go_on_exactly_and_a_replaced_method_is_used():
    env = gymnasium.make("native/Ant-v5")
    env.reset()
    for _ in range(20):
        env.step(env.action_space.sample())
    rl.save(env, "env.rlf")
    copies = [pickled(env), copy.deepcopy(env), rl.load("env.rlf"), env]
    seen = [(each.step(each.action_space.sample()), each.reset()) for each in copies]
    for other in seen[:-1]:
        assert_identical(other, seen[-1])
    env.unwrapped._get_obs = lambda: np.zeros(105)
    assert not env.reset()[0].any()


def test_the_global_stream_is_left_alone():
    np.random.seed(0)
    gymnasium.make("native/Hopper-v5").reset(), gymnasium.make_vec("native/Hopper-v5", 2).reset()
    assert np.random.rand() == np.random.RandomState(0).rand()


def test_a_vector_env_takes_new_time_limits_and_refuses_a_new_method():
    env = gymnasium.make_vec("native/Hopper-v5", 2)
    env.set_attr("_max_episode_steps", [2, 3])
    env.reset(seed=0)
    assert [env.step(np.zeros((2, 3)))[3].tolist() for _ in range(3)] == [[False, False], [True, False], [False, True]]
    with pytest.raises(AttributeError, match="vectorization_mode"):
        env.set_attr("_get_obs", print)


@pytest.mark.parametrize("n", [(), (2,)])
def test_an_adapter_draws_from_an_assigned_stream(n):
    envs = [rl.to_gymnasium(rl.make("hopper", *n, seed=seed)) for seed in (0, 1)]
    for env in envs:
        env.np_random = np.random.default_rng(5)
    assert_identical(*(env.reset()[0] for env in envs))


def test_set_wrapper_attr_reaches_the_env_in_an_adapter():
    env = gymnasium.make("rlframe/Hopper-v0")
    env.set_wrapper_attr("alive_coeff", 7.0)
    assert env.unwrapped.env.alive_coeff == env.get_wrapper_attr("alive_coeff") == 7.0


def test_a_vector_envs_call_of_reset_takes_our_tasks_keywords():
    state = np.r_[0, 2, np.zeros(10)]
    assert gymnasium.make_vec("native/Hopper-v5", 2).call("reset", init_state=state)[1][0] == 2


def test_code_that_a_native_id_would_ignore_is_named(monkeypatch):
    env = gymnasium.make("native/Hopper-v5").unwrapped
    env.env.is_done = lambda data: True
    with pytest.warns(UserWarning, match="never calls is_done"):
        env.reset()
    monkeypatch.setattr(type(gymnasium.make("Hopper-v5").unwrapped), "control_cost", lambda self, action: 100.0)
    with pytest.warns(UserWarning, match="HopperEnv.control_cost has been replaced"):
        gymnasium.make_vec("native/Hopper-v5", 2)
    monkeypatch.setattr("gymnasium.envs.mujoco.MujocoEnv.do_simulation", lambda *_: None)
    with pytest.warns(UserWarning, match="MujocoEnv.do_simulation has been replaced"):
        gymnasium.make_vec("native/Swimmer-v5", 2)


def test_a_program_may_keep_its_own_task_on_the_env():
    env = gymnasium.make("native/Hopper-v5").unwrapped
    env._task = 2
    assert pickled(env)._task == 2
