import copy
import os
import pickle
import shutil
import sqlite3

import mujoco
import numpy as np
import pytest
from cases import MORE_ROBOTS, ROBOTS
from subjects import BareStepAnt, GoalAnt
from support import ROOT, TESTS, assert_identical, pickled, play, started

import rlframe as rl


@pytest.mark.parametrize("robot", ROBOTS + MORE_ROBOTS)
def test_robots_match_the_reference_steps(robot):
    env, reference = robot(), dict(np.load(TESTS / "data" / robot.FILE.replace(".xml", ".npz")))
    assert len(reference["qpos"]) == 200
    for row in range(200):
        expected = {name: values[row] for name, values in reference.items()}
        first = env.reset(init_state=np.concatenate([expected["qpos"], expected["qvel"]]))
        observation, reward, done, info = env.step(expected["action"])
        np.testing.assert_allclose(first, expected["observation"], rtol=0, atol=1e-5)
        np.testing.assert_allclose(observation, expected["next_observation"], rtol=0, atol=1e-5)
        assert reward == pytest.approx(expected["reward"], abs=1e-5) == sum(info.values())
        assert done == expected["terminated"]


def test_reset_noise_and_action_noise_have_the_stated_size():
    env = rl.HopperEnv(action_noise=0.1, seed=0)
    states, controls = [], []
    for _ in range(400):
        env.reset()
        states.append([env.data.qpos - env.init_qpos, env.data.qvel.copy()])
        env.step(np.zeros(3))
        controls.append(env.data.ctrl.copy())
    assert [*np.std(states, axis=(0, 2)), np.std(controls)] == pytest.approx([0.01, 0.1, 20], rel=0.1)


def test_a_standing_ant_feels_the_floor_and_its_pickle_is_small():
    for env in (rl.AntEnv(), BareStepAnt()):
        env.reset()
        observations = [env.step(np.zeros(8)).observation for _ in range(30)]
        assert not np.shares_memory(*observations[-2:])
        assert env.data.ncon > 0
        assert len(pickle.dumps(env)) < 20_000
        assert b"MjModel" not in pickle.dumps(env)
    assert started(rl.AntEnv(), 0).get_body_com("torso")[2] > 0.3
    assert max(step[0][29:113].max() for step in play(started(rl.AntEnv(), 0), 16)) > 0


def test_edited_fields_survive_the_loss_of_the_file():
    shutil.copy(ROOT / "assets/hopper.xml", "mine.xml")
    env = started(rl.HopperEnv(file_path="mine.xml"))
    env.model.geom_friction[:, 0], env.model.opt.timestep, env.alive_coeff = 0.3, 0.005, 7
    env.data.xfrc_applied[1, 0] = 5
    saved = pickle.dumps(env)
    os.remove("mine.xml")
    loaded = pickle.loads(saved)
    assert (loaded.dt, loaded.model.geom_friction[2, 0]) == (0.005, 0.3)
    assert_identical(play(loaded, 30), play(env, 30))
    assert rl.HopperEnv().dt == 0.02


class Controller:
    def __init__(self, data):
        self.data = data


@pytest.mark.parametrize("duplicate", [pickled, copy.deepcopy])
def test_views_of_model_and_data_stay_views(duplicate):
    env = rl.AntEnv()
    env.views = {"z": env.data.xpos[1:, 2], "gravity": env.model.opt.gravity, "mass": env.model.body("torso").mass}
    env.torso, env.options, env.controller = env.data.body("torso"), env.model.opt, Controller(env.data)
    env.scratch = mujoco.MjData(env.model)
    loaded = started(duplicate(env))
    loaded.views["gravity"][2], loaded.views["mass"][0], loaded.options.timestep = -1, 9, 0.5
    assert (loaded.model.opt.gravity[2], loaded.model.body_mass[1], loaded.dt, env.dt) == (-1, 9, 0.5, 0.02)
    assert loaded.views["z"][0] == loaded.torso.xpos[2] == loaded.data.xpos[1, 2] != env.data.xpos[1, 2]
    assert loaded.controller.data is loaded.data
    assert loaded.scratch.model is loaded.model


class WithHandle(rl.HopperEnv):
    rebuild_on_load = ("database", "height")

    def __init__(self, path):
        super().__init__(file_path=path)
        self.database = sqlite3.connect(":memory:")
        self.model.body_mass[1] *= 2
        data = self.data
        self.height = lambda: data.qpos[0]
        self.reset()


class Randomizer(rl.Serializable):
    def __init__(self, env):
        self.model, self.parts, self.env = env.model, [env.data], env


@pytest.mark.parametrize("duplicate", [pickled, copy.deepcopy])
def test_an_experiment_that_holds_the_model_and_data_still_shares_them(duplicate):
    loaded = duplicate(duplicate(Randomizer(started(rl.HopperEnv()))))
    assert loaded.model is loaded.env.model
    assert loaded.parts[0] is loaded.env.data


def test_closures_and_plain_containers_still_share_the_model_and_data():
    env = rl.HopperEnv()
    data = env.data
    wrapped = started(rl.RewardWrapper(env, lambda *_: data.qvel[0]))
    rl.save({"model": env.model, "env": wrapped}, "a.rlf")
    loaded = rl.load("a.rlf")
    assert loaded["model"] is loaded["env"].model
    assert_identical(play(loaded["env"], 5), play(wrapped, 5))


def test_a_model_that_no_env_owns_pickles_as_mujoco_has_it():
    model = copy.copy(rl.HopperEnv().model)
    assert b"rlframe" not in pickle.dumps(model)
    assert pickled(mujoco.MjData(model)).model.nq == 6


@pytest.mark.usefixtures("leaves_files_open")
def test_rebuilding_a_member_needs_no_file_and_disturbs_nothing():
    shutil.copy(ROOT / "assets/hopper.xml", "mine.xml")
    env = started(WithHandle("mine.xml"))
    os.remove("mine.xml")
    loaded = pickled(env)
    assert_identical(play(loaded, 30), play(env, 30))
    assert loaded.height() == env.height()


def test_a_model_from_elsewhere_is_refused_and_load_model_is_the_cure():
    env = rl.HopperEnv()
    env.model = mujoco.MjModel.from_xml_path(str(ROOT / "assets/ant.xml"))
    env.data = mujoco.MjData(env.model)
    with pytest.raises(rl.SaveError, match="load_model"):
        pickle.dumps(env)
    env.load_model("ant.xml")
    assert pickled(env).action_dim == 8


@pytest.mark.parametrize("action", [np.zeros(2), np.zeros((1, 3)), 0.0, [0, np.nan, 0], [np.inf, 0, 0], "abc", None])
def test_a_bad_action_is_refused_with_the_state_untouched(action):
    env = started(rl.HopperEnv(action_noise=0.1))
    before = pickle.dumps(env)
    with pytest.raises((ValueError, TypeError), match="action must"):
        env.step(action)
    assert pickle.dumps(env) == before


@pytest.mark.parametrize("make", [rl.HalfCheetahEnv, GoalAnt, BareStepAnt])
@pytest.mark.parametrize("speed", [1e5, 1e9, 1e30, np.nan])
def test_every_divergence_ends_the_episode_with_finite_numbers(make, speed):
    env = make()
    for _ in range(2):
        env.reset()
        assert "diverged" not in env.step(np.zeros(env.action_dim)).info
        env.data.qvel[:] = speed
        observation, reward, done, info = env.step(np.zeros(env.action_dim))
        assert (done, info["diverged"], reward) == (True, True, 0)
        assert env.observation_space.contains(observation)
    assert os.listdir() == []


def test_batched_is_not_inherited_and_excludes_overriding_step():
    class Child(rl.HopperEnv):
        pass

    assert not Child.batched
    with pytest.raises(TypeError, match="declares batched = True but overrides step, reset, get_current_obs"):

        class Wrong(GoalAnt):
            batched = True


def test_frame_skip_comes_from_the_argument_the_class_or_the_model():
    class Slow(rl.InvertedDoublePendulumEnv):
        frame_skip = 5

    assert [env.frame_skip for env in (rl.InvertedDoublePendulumEnv(), Slow(), Slow(frame_skip=3))] == [2, 5, 3]


def test_mujocos_profiler_is_off_only_while_we_step():
    env, step_timer = rl.HopperEnv(), int(mujoco.mjtTimer.mjTIMER_STEP)
    env.step(np.zeros(3))
    assert env.data.timer[step_timer].duration == 0
    mujoco.mj_step(env.model, env.data)
    assert env.data.timer[step_timer].duration > 0


def test_an_unknown_body_lists_the_known_ones():
    with pytest.raises(ValueError, match=r"'torso'.*got 'trunk'"):
        rl.HopperEnv().get_body_com("trunk")
