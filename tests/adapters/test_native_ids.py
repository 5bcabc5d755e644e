"""The ids "native/…-v5", call for call beside Gymnasium's own."""

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode
from support import assert_identical, pickled, python, require_rendering

import rlframe as rl
from rlframe.tasks.v5 import TASKS

N = 3


def assert_same_info(ours, theirs):
    assert ours.keys() == theirs.keys()
    for key, expected in theirs.items():
        if isinstance(expected, dict):
            assert_same_info(ours[key], expected)
        elif key == "final_obs":
            assert_identical(ours[key], expected)
        else:
            found, expected = np.asarray(ours[key]), np.asarray(expected)
            assert (key, found.dtype, found.shape) == (key, expected.dtype, expected.shape)
            np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-9, err_msg=key)


def both(envs, method, *args, **kwargs):
    """Call `method` of ours and of Gymnasium's, compare the results, and return ours."""
    ours, theirs = (getattr(env, method)(*args, **pickled(kwargs)) for env in envs)
    assert_identical((ours[0], ours[2:4]), (theirs[0], theirs[2:4]))
    if method == "step":
        np.testing.assert_allclose(ours[1], theirs[1], rtol=1e-9, atol=1e-9)
    assert_same_info(ours[-1], theirs[-1])
    return ours


def action(env, rng):
    return rng.uniform(env.action_space.low, env.action_space.high)


def vectors(task, mode=AutoresetMode.NEXT_STEP, **kwargs):
    ours = gymnasium.make_vec(f"rlframe:native/{task}", N, autoreset_mode=mode, **kwargs)
    return ours, gymnasium.make_vec(task, N, vector_kwargs={"autoreset_mode": mode}, **kwargs)


@pytest.mark.parametrize("task", TASKS)
def test_one_env_stands_in_for_gymnasiums(task):
    for name in ("max_episode_steps", "reward_threshold", "nondeterministic", "order_enforce"):
        assert getattr(gymnasium.spec(f"native/{task}"), name) == getattr(gymnasium.spec(task), name)
    envs = ours, theirs = [gymnasium.make(name, max_episode_steps=12) for name in (f"rlframe:native/{task}", task)]
    for name in ("observation_space", "action_space", "metadata", "render_mode"):
        assert getattr(ours, name) == getattr(theirs, name)
    rng = np.random.default_rng(0)
    both(envs, "reset", seed=3, options={"unheard_of": 1})
    for _ in range(30):
        if any(both(envs, "step", action(ours, rng))[2:4]):
            both(envs, "reset")
    assert (ours.np_random.random(), ours.np_random_seed) == (theirs.np_random.random(), 3)
    ours.np_random, theirs.np_random = np.random.default_rng(9), np.random.default_rng(9)
    both(envs, "reset")
    assert ours.get_wrapper_attr("dt") == theirs.unwrapped.dt
    assert_identical(ours.unwrapped.data.qpos, theirs.unwrapped.data.qpos)


@pytest.mark.parametrize(
    ("task", "mode"),
    [*((task, AutoresetMode.NEXT_STEP) for task in TASKS), ("Hopper-v5", "SameStep"), ("Hopper-v5", "Disabled")],
)
def test_a_vector_env_equals_sync_vector_env(task, mode):
    envs = ours, theirs = vectors(task, mode, max_episode_steps=18)
    for name in ("observation_space", "action_space", "single_observation_space", "single_action_space", "metadata"):
        assert getattr(ours, name) == getattr(theirs, name)
    assert (ours.env.backend, ours.spec.max_episode_steps) == ("native", theirs.spec.max_episode_steps)
    rng, some = np.random.default_rng(0), {"reset_mask": np.array([True, False, True])}
    for arguments in (
        {"seed": 3, "options": {"unheard_of": 1}},
        {},
        {"seed": 7, "options": some},
        {"seed": [None, 1, 2]},
    ):
        both(envs, "reset", **arguments)
        for _ in range(21):
            _, _, terminated, truncated, _ = both(envs, "step", action(ours, rng))
            if mode == "Disabled" and (done := terminated | truncated).any():
                both(envs, "reset", options={"reset_mask": done})
    assert ours.np_random_seed == theirs.np_random_seed == (7, 1, 2)
    assert [rng.random() for rng in ours.np_random] == [rng.random() for rng in theirs.np_random]


def test_both_flags_are_set_when_the_task_ends_on_its_last_allowed_step():
    envs = vectors("Hopper-v5", max_episode_steps=1, healthy_z_range=(5, 6))
    both(envs, "reset", seed=0)
    assert np.all(both(envs, "step", np.zeros((N, 3)))[2:4])
    assert not np.any(both(envs, "step", np.zeros((N, 3)))[1:4])


@pytest.mark.parametrize(("limit", "truncations"), [({}, N), ({"max_episode_steps": -1}, 0)])
def test_the_time_limit_is_the_tasks_unless_it_is_lifted(limit, truncations):
    envs = vectors("Reacher-v5", **limit)
    both(envs, "reset", seed=0)
    assert sum(both(envs, "step", np.zeros((N, 2)))[3].sum() for _ in range(52)) == truncations


@pytest.mark.parametrize("vectorization_mode", [None, "sync"])
def test_a_vector_env_resumes_while_members_wait_for_their_restart(vectorization_mode):
    ours = gymnasium.make_vec("native/Hopper-v5", N, vectorization_mode, max_episode_steps=2)
    theirs = gymnasium.make_vec("Hopper-v5", N, max_episode_steps=2)
    both((ours, theirs), "reset", seed=1)
    for _ in range(5):
        rl.save(ours, "saved.rlf")
        both((ours := rl.load("saved.rlf"), theirs), "step", np.full((N, 3), 0.3))
    assert type(gymnasium.make_vec(ours.spec)) is type(ours)


@pytest.mark.filterwarnings("ignore:.*Box.*space")
def test_one_env_passes_gymnasiums_checker_and_attributes_reach_the_task():
    env = gymnasium.make("native/Hopper-v5").unwrapped
    check_env(env, skip_render_check=True)
    env.frame_skip = 2
    assert (env.env.frame_skip, pickled(env).dt) == (2, 0.004)


@pytest.mark.slow
def test_render_modes_give_what_gymnasiums_do():
    require_rendering()
    script = """if True:
        import itertools, sys, gymnasium, numpy as np, rlframe.rendering.gl
        def form(x):
            return [type(x), *map(form, x)] if isinstance(x, list | tuple) else (x.shape, x.dtype, bool(np.ptp(x)))
        makers = gymnasium.make, lambda *args, **kwargs: gymnasium.make_vec(*args, 2, **kwargs)
        for mode, make in itertools.product(["rgb_array", "rgb_array_list", "depth_array", "rgbd_tuple"], makers):
            env = make(sys.argv[1], render_mode=mode, width=32, height=24)
            env.reset(seed=0)
            env.step(np.zeros(env.action_space.shape))
            print(form(env.render()), env.metadata["render_modes"], env.render_mode)
            env.close()
    """
    gl = {"MUJOCO_GL": rl.rendering.gl.backend()}
    ours, theirs = (python("-c", script, name, env=gl).stdout for name in ("native/Hopper-v5", "Hopper-v5"))
    assert ours == theirs != ""


@pytest.mark.parametrize("task", TASKS)
def test_set_state_in_an_episode_goes_on_as_in_gymnasium(task):
    envs, rng = [gymnasium.make(name).unwrapped for name in (f"native/{task}", task)], np.random.default_rng(0)
    both(envs, "reset", seed=0)
    for _ in range(4):
        for _ in range(10):
            both(envs, "step", action(envs[0], rng))
        qpos, qvel = envs[1].data.qpos + 0.01, envs[1].data.qvel / 2
        for env in envs:
            env.set_state(qpos, qvel)
        assert_identical(*[(env._get_obs(), env.state_vector(), env.data.time) for env in envs])


def test_a_keyword_can_be_changed_under_gymnasiums_private_name():
    singles = [gymnasium.make(name).unwrapped for name in ("native/Hopper-v5", "Hopper-v5")]
    vectors = [gymnasium.make_vec(name, N) for name in ("native/Hopper-v5", "Hopper-v5")]
    for single, vector in zip(singles, vectors, strict=True):
        single._ctrl_cost_weight *= 2000
        vector.set_attr("_ctrl_cost_weight", 2.0)
        assert vector.get_attr("_ctrl_cost_weight") == (2.0,) * N
    for envs in (singles, vectors):
        both(envs, "reset", seed=0)
        np.testing.assert_array_equal(both(envs, "step", np.ones(envs[0].action_space.shape))[4]["reward_ctrl"], -6)


def test_the_class_of_one_native_id_makes_another_tasks_env():
    hopper = gymnasium.make("rlframe:native/Hopper-v5").unwrapped
    assert type(hopper)("Ant-v5").reset()[0].shape == (105,)


def test_an_assigned_size_changes_the_picture_of_the_env_and_of_its_copy():
    require_rendering()
    with gymnasium.make("rlframe:native/Hopper-v5", render_mode="rgb_array").unwrapped as env:
        env.reset()
        env.render()
        env.width, env.height = 64, 32
        with pickled(env) as copied:
            assert env.render().shape == copied.render().shape == (32, 64, 3)
