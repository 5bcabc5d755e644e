"""Gymnasium's tasks, against the installed Gymnasium."""

import inspect
import math

import gymnasium
import numpy as np
import pytest
from support import assert_identical, command, pickled, play, require_rendering, run_script, started, write_script

import rlframe as rl
from rlframe.rendering import gl
from rlframe.v5 import TASKS

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
OTHER_VALUES = {"main_body": "aux_1", "healthy_state_range": (-3.0, 3.0), "contact_cost_range": (1e-3, 2e-3)}
OTHER_VALUES |= {"impact_cost_range": (1e-3, 2e-3), "xml_file": None, "default_camera_config": None, "kwargs": None}


def assert_same_step(ours, theirs):
    observation, reward, done, info = ours
    assert_identical(observation, theirs[0])
    assert reward == pytest.approx(theirs[1], rel=1e-12, abs=1e-11)
    truncated = bool(info.pop("TimeLimit.truncated", False))
    assert (done and not truncated, truncated) == (theirs[2], theirs[3] and not theirs[2])
    assert_close(info, theirs[4])


def assert_close(info, expected):
    assert info.keys() == expected.keys()
    for name, value in expected.items():
        np.testing.assert_allclose(info[name], value, rtol=1e-12, atol=1e-11, err_msg=name)


def compare(task, steps, **keywords):
    ours, theirs = rl.make(task, seed=3, **keywords), gymnasium.make(task, disable_env_checker=True, **keywords)
    assert rl.to_gymnasium(ours).observation_space == theirs.observation_space
    assert rl.to_gymnasium(ours).action_space == theirs.action_space
    seed, done, episodes = 3, True, 0
    for _ in range(steps):
        if done:
            observation, info = theirs.reset(seed=seed)
            assert_identical(ours.reset(), observation)
            assert_close(ours.reset_info(), info)
            seed, episodes = None, episodes + 1
        action = 1.2 * ours.action_space.sample().astype(float)
        assert_same_step(step := ours.step(action), theirs.step(action))
        done = step.done
    return episodes


@pytest.mark.parametrize("task", TASKS)
def test_whole_episodes_equal_gymnasiums(task):
    assert compare(task, 1020) > 1


@pytest.mark.parametrize("task", TASKS)
def test_each_keyword_has_gymnasiums_default_and_effect(task):
    ours = inspect.signature(TASKS[task]).parameters
    theirs = inspect.signature(type(gymnasium.make(task).unwrapped)).parameters
    assert list(ours) == list(theirs)
    for name, parameter in theirs.items():
        value = parameter.default
        if name != "default_camera_config":
            assert ours[name].default == value, name
        if name in OTHER_VALUES:
            changed = OTHER_VALUES[name]
        elif isinstance(value, tuple):
            changed = (value[0] + 0.15, min(value[1], 9) - 0.1)
        else:
            changed = not value if isinstance(value, bool) else 2 * value
        if changed is not None:
            compare(task, 45, **{name: changed})


@pytest.mark.parametrize("task", TASKS)
def test_the_members_of_a_batch_equal_gymnasiums_envs_on_every_backend(task):
    batch = rl.make(task, 3, auto_reset=True, max_path_length=25)
    theirs = [gymnasium.make(task, max_episode_steps=25) for _ in range(3)]
    batch.set_attr("rng", [np.random.default_rng(seed) for seed in range(3)])
    assert_identical(batch.reset(), np.array([env.reset(seed=seed)[0] for seed, env in enumerate(theirs)]))
    assert batch.backend == "native"
    for t in range(64):
        if t % 16 == 15:
            batch = pickled(batch)
            elsewhere = "process" if task == "Humanoid-v5" else "serial"
            batch.set_backend(elsewhere if t == 31 else "native", 2)
        actions = np.array([batch.action_space.sample() for _ in theirs], float)
        observations, rewards, dones, info = batch.step(actions)
        finals, _ = info.pop("final_observation"), info.pop("active")
        for row, env in enumerate(theirs):
            seen = (finals if dones[row] else observations)[row]
            own = {name: values[row] for name, values in info.items()}
            assert_same_step((seen, rewards[row], dones[row], own), env.step(actions[row]))
            if dones[row]:
                first, expected = env.reset()
                assert_identical(observations[row], first)
                assert_close({name: values[row] for name, values in batch.reset_infos(dones).items()}, expected)


class Pushed(rl.v5.AntEnv):
    batched = True
    per_member = ("push",)
    per_member_model = ("body_mass",)
    push = 0.0

    def new_episode(self, rng):
        self.push, self.model.body_mass[1] = rng.uniform(0, 5), rng.uniform(0.3, 0.6)

    def before_physics(self, data, action):
        data.xfrc_applied[..., 1, 0] = self.push
        return action


def test_a_subclass_with_hooks_of_its_own_keeps_the_tasks_reward():
    native, serial = (started(rl.EnvBatcher(Pushed, n=3, seed=0, backend=name)) for name in ("native", "serial"))
    assert_identical(play(pickled(native), 20), play(serial, 20))
    env = started(Pushed())
    before = env.data.xpos[1, 0]
    assert env.step(np.zeros(8)).info["reward_forward"] == (env.data.xpos[1, 0] - before) / env.dt


def test_the_humanoid_is_rewarded_as_in_gymnasium_after_an_edit_of_its_masses():
    ours, theirs = rl.make("Humanoid-v5", seed=0), gymnasium.make("Humanoid-v5")
    for model in (ours.model, theirs.unwrapped.model):
        model.body_mass[1:5] *= 1.5
    ours.reset(), theirs.reset(seed=0)
    for _ in range(5):
        assert_same_step(ours.step(np.full(17, 0.1)), theirs.step(np.full(17, 0.1)))


@pytest.mark.slow
def test_the_picture_is_gymnasiums():
    require_rendering()
    source = """
        import gymnasium, numpy as np, rlframe
        far = {"default_camera_config": {"distance": 3}}
        for task, more in [("Hopper-v5", {}), ("Ant-v5", {"camera_name": "track"}), ("Pusher-v5", far)]:
            keywords = {"width": 96, "height": 64, "render_mode": "rgb_array", **more}
            ours, theirs = rlframe.make(task, seed=1, **keywords), gymnasium.make(task, **keywords)
            ours.reset(), theirs.reset(seed=1)
            print(np.array_equal(ours.render(), theirs.render()))
            theirs.close()
    """
    assert run_script(source, env={"MUJOCO_GL": gl.backend()}).split() == ["True"] * 3


def episode_length(env):
    env.reset()
    shape = (*([env.nenvs] if env.nenvs else []), *env.action_space.shape)
    return next((t for t in range(1, 600) if np.all(env.step(np.zeros(shape)).done)), None)


@pytest.mark.parametrize("n", [None, 2])
@pytest.mark.parametrize(
    ("task", "limit"), [("cheetah", 500), ("reacher-v5", 50), ("gym:Pendulum-v1", 200), ("mine:Mine", 50)]
)
def test_make_ends_episodes_at_the_tasks_limit_or_another(task, limit, n, monkeypatch, tmp_path):
    write_script("import rlframe\nclass Mine(rlframe.v5.ReacherEnv):\n    pass", "mine.py")
    monkeypatch.syspath_prepend(tmp_path)
    lengths = [episode_length(rl.make(task, n, max_path_length=given)) for given in (None, 7, limit + 5, math.inf)]
    assert lengths == [limit, 7, limit + 5, None]
    assert_identical(*(rl.make(task, n, seed=4).reset() for _ in range(2)))
    assert (rl.make(task, n).reset() != rl.make(task, n).reset()).any()


def test_make_names_what_is_wrong():
    with pytest.raises(ValueError, match=r"Did you mean Hopper-v5.*gym:Hopper-v4"):
        rl.make("Hopper-v4")
    with pytest.raises(TypeError, match="workers can only be given for a batch"):
        rl.make("hopper", workers=2)


def test_the_command_trains_a_v5_task():
    assert "Reacher-v5: mean return" in command("train", "Reacher-v5", "--dir", "run", "--iterations", 1).stdout
