import importlib
import math
import pickle
import shutil

import numpy as np
import old_envs
import pytest
from cases import ROBOTS
from subjects import Nested
from support import (
    ROOT,
    TESTS,
    assert_identical,
    pickled,
    play,
    python,
    require_rendering,
    run_script,
    started,
    write_script,
)

import rlframe as rl
from rlframe import compat
from rlframe.compat import importer, logger

SUBJECTS = {
    "own reset": old_envs.RandomGoalAnt,
    "own loop": lambda: old_envs.OwnLoopAnt(0.1),
    "normalized": lambda: rl.normalize(old_envs.Scaled(old_envs.RandomGoalAnt()), normalize_obs=True),
    "batch": lambda: rl.EnvBatcher(old_envs.RandomGoalAnt, n=2, auto_reset=True),
}


def test_every_listed_module_imports_and_others_say_what_is_covered():
    for name, members in importer.MODULES.items():
        assert all(hasattr(importlib.import_module(name), member) for member in members)
    for statement in ("import rllab.algos.trpo", "from rllab.misc import ext", "import rllab.envs.box2d"):
        with pytest.raises(ImportError, match=r"not covered.*rllab\.envs\.mujoco\.ant_env"):
            exec(statement)


@pytest.mark.parametrize("name", SUBJECTS)
def test_old_subclasses_resume_exactly_with_a_checkpointer(name):
    env = started(SUBJECTS[name](), 20)
    with rl.Checkpointer("run") as checkpoints:
        checkpoints.save(env)
    expected = play(env, 40)
    source = """
        import rlframe, support
        rlframe.save(support.play(rlframe.Checkpointer("run").load_or_create(dict), 40), "result")
    """
    run_script(source)
    assert_identical(rl.load("result"), expected)


def test_pickled_copies_differ_unless_seeded():
    env = compat.HopperEnv()
    assert (pickled(env).reset() != pickled(env).reset()).any()
    assert (pickled(env).action_space.sample() != pickled(env).action_space.sample()).any()
    env = rl.normalize(env)
    env.seed(1)
    assert_identical(play(started(pickled(env)), 5), play(started(env), 5))


@pytest.mark.parametrize("robot", ROBOTS)
def test_the_old_robots_match_the_reference_steps(robot):
    env, reference = getattr(compat, robot.__name__)(), np.load(TESTS / "data" / robot.FILE.replace(".xml", ".npz"))
    for row in range(0, 200, 20):
        rest = np.zeros(env.qvel_dim + env.ctrl_dim)
        env.reset(np.concatenate([reference["qpos"][row], reference["qvel"][row], rest]), unused=1)
        observation, reward, _, _ = env.step(reference["action"][row][:, None])
        assert [*observation, reward] == pytest.approx(
            [*reference["next_observation"][row], reference["reward"][row]], abs=1e-5
        )


def test_fields_are_read_only_copies_and_are_assigned_whole():
    env = compat.AntEnv()
    before = env.model.data.qpos
    assert (before.shape, env.model.opt.gravity.shape, env.model.opt.timestep) == ((15, 1), (3, 1), 0.02)
    with pytest.raises(ValueError, match="read-only"):
        env.data.qpos[0] = 1
    with pytest.raises(ValueError, match="qpos has 15 values, got 3"):
        env.data.qpos = [1, 2, 3]
    env.model.data.qpos = np.r_[0, 0, 0.4, math.cos(0.5), 0, 0, math.sin(0.5), env.init_qpos[7:, 0]].reshape(3, 5)
    env.model.data.qvel = np.eye(14)[0]
    env.model.forward()
    assert (before[2] != 0.4, env.get_ori(), env.ORI_IND) == (True, pytest.approx(1.0), 3)
    assert env.model._compute_subtree()[1] == pytest.approx([1, 0, 0])
    assert len(env.data.contact) == env.data.ncon > 0
    assert env.data.contact[0].geom1 == env.model.geom_names.index("floor")
    assert env.data.cfrc_ext.any()
    assert (env.model.body_names[:2], env.model.joint_names[0], env.model.site_names) == (
        ["world", "torso"],
        "root",
        [],
    )


def test_the_default_observation_and_the_full_state():
    env = compat.MujocoEnv(file_path=str(ROOT / "assets/hopper.xml"))
    for _ in range(20):
        com = env.current_com
        observation = env.step(np.ones(3)).observation
    assert observation.shape == (6 + 6 + 5 * 10 + 5 * 6 + 6 + 5 * 6 + 6 + 5 + 3,)
    assert_identical(observation[-3:], env.current_com - com)
    assert list(observation[-7:-3]) == [0.001] * 3 + [min(contact.dist for contact in env.data.contact)]
    state, other = env._full_state, compat.HopperEnv()
    other.reset_mujoco(state)
    assert_identical(other._full_state, state)
    assert (env.init_qacc.shape, env.init_ctrl.shape, env.get_param_values()) == ((6, 1), (3, 1), None)


def test_templates_and_paths_without_an_extension():
    text = (ROOT / "assets/hopper.xml").read_text()
    write_script(text.replace('"0.02"', "\"${opts.get('dt', 0.03)}\""), "a.xml.mako")
    write_script(text, "plain")
    envs = [compat.MujocoEnv(0.0, "a.xml.mako", args) for args in (None, {"dt": 0.01})] + [
        compat.MujocoEnv(0.0, "plain")
    ]
    assert [pickled(env).dt for env in envs] == [0.03, 0.01, 0.02]


def test_a_pickle_of_the_real_rllab_loads():
    """The script writes what rllab's Serializable would: the class's path, and a dict of arguments."""
    write_script("class HopperEnv: pass", "real/rllab/envs/mujoco/hopper_env.py")
    write_script("class NormalizedEnv: pass", "real/rllab/envs/normalized_env.py")
    source = """
        import pickle, numpy as np, rlframe.compat
        from rllab.envs.mujoco.hopper_env import HopperEnv
        from rllab.envs.normalized_env import NormalizedEnv
        inner, env = HopperEnv(), NormalizedEnv()
        inner.__dict__ = {"__args": (3, 0.01), "__kwargs": {}}
        env.__dict__ = {"__args": (inner, 1.0, True, False, 0.0, 0.001), "__kwargs": {}}
        env.__dict__.update(_obs_mean=np.full(20, 5.0), _obs_var=np.full(20, 4.0))
        pickle.dump(env, open("old.pkl", "wb"), 2)
        rlframe.compat.install()
    """
    assert "A real rllab is already imported" in python(write_script(source, "real/make.py"), check=False).stderr
    with open("old.pkl", "rb") as file:
        env = pickle.load(file)
    assert env.reset() == pytest.approx((env.unwrapped.get_current_obs() - 5) / 2)
    assert (env.alive_coeff, type(env.unwrapped)) == (3, compat.HopperEnv)


def test_a_fork_supplies_the_modules_and_models_that_we_lack():
    write_script("raise SystemExit('needs Theano')", "fork/rllab/envs/mujoco/mujoco_env.py")
    write_script("import theano", "fork/rllab/__init__.py")
    write_script("SPEED = 3", "fork/rllab/extra/__init__.py")
    write_script("", "fork/vendor/mujoco_models/theirs.xml")
    shutil.copy(ROOT / "assets/ant.xml", "fork/vendor/mujoco_models/theirs.xml")
    theirs = """
        from .mujoco_env import MujocoEnv
        from ...extra import SPEED
        class Theirs(MujocoEnv):
            FILE = "theirs.xml"
    """
    write_script(theirs, "fork/rllab/envs/mujoco/theirs.py")
    source = """
        import copy, rlframe.compat
        rlframe.compat.install(fork="fork/rllab")
        from rllab.envs.mujoco import theirs
        print(copy.deepcopy(theirs.Theirs()).ctrl_dim, theirs.SPEED)
    """
    assert run_script(source) == "8 3"


def test_one_element_parts_of_columns_pass_for_numbers():
    data = compat.HopperEnv().data
    data.qpos = [1.5, 2, 3, 4, 5, 6]
    height, numbers = data.qpos[0], np.zeros(1)
    numbers[0] = height
    assert (float(2 * height - 1), int((height + 1) / 0.5), numbers[0], float(np.copy(height))) == (2, 5, 1.5, 1.5)
    assert math.atan2(np.abs(height), data.qpos[1]) == math.atan2(1.5, 2)
    assert (type(data.qpos.sum()), type(np.max(data.qpos)), float(pickled(height))) == (np.float64, np.float64, 1.5)
    rl.save(height, "height")
    assert float(rl.load("height")) == 1.5
    with pytest.raises(TypeError):
        float(data.qpos)


def test_observations_made_of_columns_come_out_plain():
    class Own(compat.HopperEnv):
        def get_current_obs(self):
            return self.model.data.qpos.flatten()

        def reset(self):
            super().reset()
            return {"height": self.model.data.qpos[0]}

        def step(self, action):
            return rl.Step(self.model.data.qvel * 2, 1.0, False, note=3)

    env = Own()
    step = env.step(np.zeros(3))
    assert {type(env.get_current_obs()), type(env.reset()["height"]), type(step.observation)} == {np.ndarray}
    assert step[1:] == (1.0, False, {"note": 3})


def test_mujoco_py_imports_and_raises_only_when_used():
    import glfw as real_glfw
    from rllab.mujoco_py import MjModel, MjViewer, glfw, mjconstants, mjcore, mjextra
    from rllab.mujoco_py.mjlib import mjlib

    class Viewer(MjViewer):
        pass

    class Camera(mjcore.MJVCAMERA):
        pass

    codes = {name: code for name, code in vars(glfw).items() if name.isupper()}
    assert codes == {name: getattr(real_glfw, name) for name in codes}
    assert (glfw.KEY_LEFT, mjconstants.mjOBJ_BODY) == (263, 1)
    for unusable in (Viewer, Camera, MjModel, mjlib.mj_step, mjextra.append_objects, glfw.init):
        with pytest.raises(NotImplementedError, match=r"rllab\.mujoco_py\..* needs MuJoCo 1\.31"):
            unusable()


def test_rollout_logger_and_quaternions(capsys):
    from rllab.envs.mujoco.mujoco_env import q_inv, q_mult
    from rllab.sampler.utils import rollout

    assert rollout(Nested(), lambda obs: 1, 1)["actions"].tolist() == [[0, 1, 0]]
    paths = [{"observations": np.outer([0, distance], np.ones(20))} for distance in (1, 3)]
    old_envs.Scaled(compat.HopperEnv()).log_diagnostics(paths)
    logger.record_tabular_misc_stat("Goal", [1, 2, 6])
    with logger.prefix("itr 1 | "):
        table = logger.dump_tabular()
    assert [table[f"Inner{name}ForwardProgress"] for name in ("Average", "Max", "Min", "Std")] == [2, 3, 1, 1]
    assert (table["GoalMedian"], logger.get_snapshot_dir()) == (2, None)
    assert capsys.readouterr().out.startswith("itr 1 | InnerAverageForwardProgress")
    assert (q_mult([0, 1, 0, 0], [0, 0, 1, 0]), q_inv([1, 2, 3, 4])) == ([0, 0, 0, 1], [1, -2, -3, -4])


def test_the_viewers_camera_steers_the_picture():
    require_rendering()
    env = compat.AntEnv()
    near = env.get_viewer().get_image()[0]
    env.get_viewer().cam.distance = 30
    assert env.render(mode="rgb_array")[::-1].tobytes() == env.viewer.get_image()[0] != near
    assert pickled(env).viewer is None
