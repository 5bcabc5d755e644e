import copy
import importlib
import pickle
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, assert_identical, pickled, play, run_script, started, write_script

import rlframe as rl
from rlframe import compat
from rlframe.compat import fork, logger

NEW_TASKS = [name for module, name in fork.ROBOTS.items() if module not in fork.FIRST_ROBOTS]

# Version 1.0.0 wrote this under the fork below. It holds [HalfCheetahEnv(seed=1), Backward(seed=1)] just after they
# were made, and the observation that each then gave for an action of ones.
OLD_CHECKPOINT = Path(__file__).with_name("fork-1.0.0.rlf")

FILES = {
    "rllab/__init__.py": "",
    "rllab/spaces/box.py": "raise SystemExit('needs Theano')",
    "rllab/envs/normalized_env.py": "raise SystemExit('needs Theano')",
    "rllab/mujoco_py/__init__.py": "raise SystemExit('needs MuJoCo 1.31')",
    "rllab/envs/mujoco/half_cheetah_env.py": """
        from rllab.envs.base import Step
        from rllab.envs.mujoco.mujoco_env import MujocoEnv
        from rllab.mujoco_py import glfw

        class HalfCheetahEnv(MujocoEnv):
            FILE = "half_cheetah.xml"

            def __init__(self, *args, **kwargs):
                self.bonus = 7.0
                super().__init__(*args, **kwargs)

            def get_current_obs(self):
                return self.model.data.qpos.flatten()

            def step(self, action):
                self.forward_dynamics(action)
                return Step(self.get_current_obs(), self.bonus, False)
    """,
    "rllab/envs/mujoco/backward.py": """
        from rllab.envs.mujoco.half_cheetah_env import HalfCheetahEnv

        class Backward(HalfCheetahEnv):
            pass
    """,
    "rllab/envs/mujoco/gather/__init__.py": "",
    "rllab/envs/mujoco/gather/ant_gather_env.py": """
        import math, os, xml.etree.ElementTree as ET
        import theano
        from rllab.envs.mujoco.ant_env import AntEnv
        from rllab.envs.mujoco.mujoco_env import MODEL_DIR
        from rllab.envs.proxy_env import ProxyEnv
        from rllab.mujoco_py import MjViewer, MjModel, mjcore, mjlib, mjextra, glfw

        class GatherViewer(MjViewer):
            pass

        class AntGatherEnv(ProxyEnv):
            def __init__(self):
                tree = ET.parse(os.path.join(MODEL_DIR, AntEnv.__module__.split(".")[-1][:-4] + ".xml"))
                ET.SubElement(tree.find(".//worldbody"), "geom", name="wall", type="box", pos="7 0 0", size="1 7 1")
                tree.write("walled")
                super().__init__(AntEnv(file_path="walled"))

            def sector(self):
                qpos = self.wrapped_env.model.data.qpos
                return int((math.atan2(2 - qpos[1], 2 - qpos[0]) + 0 * qpos[3]) / 0.5)
    """,
    "sandbox/tools.py": "import theano.tensor as TT\nfrom theano.tensor.nnet import softmax",
    "notes/mine.py": "import theano",
}


@pytest.fixture
def in_fork():
    """Writes a small fork, and gives a function that runs a script after installing it."""
    for name, source in FILES.items():
        write_script(source, f"project/{name}")
    ant = (ROOT / "assets/ant.xml").read_text()
    write_script(ant.replace('timestep="0.02"', 'timestep="0.005"'), "project/vendor/mujoco_models/ant.xml")

    def run(source):
        write_script(source, "body.py")
        return run_script("""
            import sys, warnings, numpy as np, pytest, rlframe as rl, rlframe.compat
            rlframe.compat.install()
            import rllab.envs.mujoco.half_cheetah_env, rllab.envs.mujoco.mujoco_env  # Ours, until there is a fork.
            rlframe.compat.install(fork="project")
            sys.path += ["project", "project/notes"]
            exec(open("body.py").read())
            print("done")
        """)

    return run


def test_a_forks_robots_and_models_win_here_and_in_workers(in_fork):
    source = """
        from rllab.envs.mujoco.ant_env import AntEnv
        from rllab.envs.mujoco.half_cheetah_env import HalfCheetahEnv
        from rllab.envs.normalized_env import normalize
        from rllab.spaces.box import Box

        assert (normalize, Box) == (rl.normalize, rl.Box)
        assert (HalfCheetahEnv().step(np.zeros(6)).reward, AntEnv().model.opt.timestep) == (7, 0.005)
        for cls, name, value in (HalfCheetahEnv, "bonus", 7), (AntEnv, "dt", AntEnv().dt):
            with rl.EnvBatcher(cls, n=2, backend="process") as batch:
                assert list(batch.get_attr(name)) == [value] * 2
        rl.save(HalfCheetahEnv(), "theirs")
        warnings.simplefilter("error")
        assert rl.load("theirs").step(np.zeros(6)).reward == 7
    """
    assert in_fork(source) == "done"
    compat.install()
    with pytest.warns(UserWarning, match=r"saved with a fork's .*half_cheetah_env.*install\(fork="):
        rl.load("theirs")


def test_a_forks_gathering_runs_and_only_the_fork_can_import_theano(in_fork):
    source = """
        from rllab.envs.mujoco.gather import ant_gather_env, point_gather_env
        from sandbox import tools

        env = ant_gather_env.AntGatherEnv()
        assert (env.model.opt.timestep, "wall" in env.model.geom_names, env.sector()) == (0.005, True, 1)
        assert point_gather_env.PointGatherEnv is rl.compat.PointGatherEnv
        for unusable in ant_gather_env.theano.function, tools.TT.matrix, tools.softmax:
            pytest.raises(NotImplementedError, unusable).match("Theano is not installed")
        for name in "theano", "mine":
            pytest.raises(ModuleNotFoundError, __import__, name).match("theano")

        open("project/notes/theano.py", "w").write("real = True")
        __import__("importlib").invalidate_caches()
        assert __import__("importlib").reload(ant_gather_env).theano.real is True
    """
    assert in_fork(source) == "done"


def test_a_checkpoint_that_1_0_0_wrote_under_a_fork_opens(in_fork):
    source = f"""
        with pytest.warns(UserWarning, match="Backward was saved with rlframe's.*ran again, for bonus"):
            (robot, subclass), expected = rl.load({str(OLD_CHECKPOINT)!r})
        assert robot.step(np.ones(6)).observation == pytest.approx(expected[0], abs=1e-9)
        assert subclass.step(np.ones(6)).reward == 7
        assert subclass._state == pytest.approx(robot._state, abs=1e-9)
    """
    assert in_fork(source) == "done"


def test_each_task_is_at_rllabs_path_and_its_module_has_rllabs_name():
    compat.install()
    for module, name in fork.ROBOTS.items():
        cls = getattr(importlib.import_module(module), name)
        assert cls is getattr(compat, name)
        assert cls.__module__.rpartition(".")[2] == module.rpartition(".")[2]


@pytest.mark.parametrize("name", NEW_TASKS)
def test_the_new_tasks_resume_exactly(name):
    env = started(getattr(compat, name)(seed=1))
    rl.save(env, "saved")
    copies = [rl.load("saved"), pickled(env), copy.deepcopy(env)]
    expected = play(env, 20)
    for twin in copies:
        assert_identical(play(twin, 20), expected)


@pytest.mark.parametrize("name", NEW_TASKS)
def test_the_new_tasks_step_as_rlframes_do(name):
    old, new = getattr(compat, name)(seed=1), getattr(rl, name)(seed=1)
    new.reset(old._state)
    if "Gather" in name:
        new.object_positions = old.object_positions
    action = new.action_space.sample()
    found, expected = old.step(action), new.step(action)
    assert (found.reward, found.done) == (pytest.approx(expected.reward), expected.done)
    observation = found.observation
    if name.startswith("Point"):  # Between qvel and the readings lies the rest of the old default observation.
        extra = 2 * 10 + 2 * 6 + 3 + 2 * 6 + 3 + old.model.ngeom + 3
        observation = np.delete(observation, range(6, 6 + extra))
    assert observation == pytest.approx(expected.observation)


def test_the_points_place_and_a_mazes_progress():
    point = pickle.loads(pickle.dumps(compat.PointEnv()))
    point.set_xy((1, 2))
    assert (list(point.get_xy()), point.get_ori()) == ([1, 2], point._state[2])
    observations = np.zeros((2, 13 + 40))
    observations[1, 10] = 4
    compat.SwimmerMazeEnv().log_diagnostics([{"observations": observations}])
    assert logger.dump_tabular()["MaxForwardProgress"] == 4


def test_a_reset_takes_the_objects_places_and_passes_over_other_keywords():
    env = compat.PointGatherEnv(1, 0)
    env.reset(object_positions=[[0.5, 0.5]], reset_args=1)
    assert env.step([0, 0])[1:3] == (1, True)
    env.release()


def test_a_pushed_prefix_lasts_until_it_is_popped(capsys):
    logger.push_prefix("itr 1 | ")
    logger.log("a")
    logger.pop_prefix()
    logger.log("b")
    assert capsys.readouterr().out == "itr 1 | a\nb\n"
