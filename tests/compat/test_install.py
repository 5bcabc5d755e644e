import pickle
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, pickled, python, run_script, write_script

import rlframe as rl
from rlframe import compat

compat.install()

from rllab.core.serializable import Serializable  # noqa: E402
from rllab.envs.base import Env, Step  # noqa: E402
from rllab.envs.mujoco import mujoco_env  # noqa: E402
from rllab.envs.proxy_env import ProxyEnv  # noqa: E402
from rllab.spaces import Box  # noqa: E402


class Goals(Env, Serializable):
    observation_space = action_space = Box(-1, 1, 2)

    def __init__(self):
        self.spaces = {"goal": Box(-1, 1, 2)}

    def reset(self):
        return self.spaces["goal"].sample()

    def step(self, action):
        return Step(self.reset(), 0.0, False)


class OuterGoals(ProxyEnv):
    def __init__(self):
        super().__init__(Goals())
        self.goals = Box(-1, 1, 2)

    def reset(self):
        return self.goals.sample()


def first_goal(saved, seed):
    np.random.seed(seed)
    return pickle.loads(saved).reset().tolist()


@pytest.mark.parametrize("cls", [Goals, OuterGoals])
def test_spaces_sample_from_np_random_until_the_env_is_seeded(cls):
    env = cls()
    for seed in (1, 2):
        assert first_goal(pickle.dumps(env), seed) == pytest.approx(np.random.RandomState(seed).uniform(-1, 1, 2))
    env.seed(3)
    goal = first_goal(pickle.dumps(env), 1)
    assert goal == first_goal(pickle.dumps(env), 2) == env.reset().tolist()
    env.seed(3)
    assert env.reset().tolist() == goal


def test_a_batchs_seed_reaches_the_goals():
    first, second = (rl.EnvBatcher(Goals, n=2, seed=1, backend="serial").reset().tolist() for _ in range(2))
    assert first == second and first[0] != first[1]


def test_an_envs_own_stream_and_rlframes_own_envs_still_pickle_exactly():
    old, new = Goals(), rl.HopperEnv()
    assert pickled(old).rng.random() == old.rng.random()
    assert pickled(new).action_space.sample().tolist() == new.action_space.sample().tolist()


def test_a_plain_env_has_rllabs_methods_and_every_env_counts_as_one():
    for env in Goals(), rl.normalize(Goals()):
        env.set_param_values(env.get_param_values())
        assert env.get_param_values() is env.log_diagnostics([], "Pre") is env.log_diagnostics([], prefix="Pre") is None
    assert isinstance(compat.HopperEnv(), Env) and issubclass(ProxyEnv, Env)
    assert not isinstance(compat.HopperEnv(), Goals) and not isinstance(Box(0, 1, 1), Env)


def test_models_come_from_an_assigned_folder_here_and_in_workers():
    write_script((ROOT / "assets/hopper.xml").read_text().replace('"0.02"', '"0.005"'), "models/hopper.xml")
    source = """
        import pytest, rlframe as rl, rlframe.compat
        rlframe.compat.install()
        from rllab.envs.mujoco import hopper_env, mujoco_env

        usual, mujoco_env.MODEL_DIR = mujoco_env.MODEL_DIR, "models"
        rl.save(lambda: mujoco_env.MODEL_DIR, "saved")
        with rl.EnvBatcher(hopper_env.HopperEnv, n=2, backend="process") as batch:
            print(hopper_env.HopperEnv().dt, *batch.get_attr("dt"), rl.load("saved")())
        with pytest.warns(UserWarning, match="models, which has no ant.xml"):
            rl.compat.AntEnv()
        mujoco_env.MODEL_DIR = usual
        print(hopper_env.HopperEnv().dt)
    """
    assert run_script(source).split() == ["0.005"] * 3 + ["models", "0.02"]
    with pytest.raises(TypeError, match="MODEL_DIR must be the path of a folder, got None"):
        mujoco_env.MODEL_DIR = None


@pytest.mark.parametrize("place", ["missing", "project", "project/envs", "empty", "empty/rllab"])
def test_a_folder_that_is_no_copy_of_rllab_is_refused(place):
    write_script("SPEED = 1", "project/envs/mine.py")
    Path("empty/rllab").mkdir(parents=True)
    with pytest.raises(ValueError, match=f"copy of rllab, and .*{place} (is not a folder|has no rllab package)"):
        compat.install(fork=place)
    assert compat.fork.folder is None


def test_a_copy_is_found_under_its_checkout_or_another_name():
    for name in "code/rllab/rllab/misc/ext.py", "renamed/envs/base.py":
        write_script("", name)
    found = [compat.fork.package_in(place) for place in ("code", "code/rllab", "renamed")]
    assert found == [Path(place).resolve() for place in ("code/rllab/rllab", "code/rllab/rllab", "renamed")]


def test_hiding_an_importable_rllab_warns_once():
    write_script("", "rllab/envs/__init__.py")
    errors = python("-W", "always", "-c", "from rlframe.compat import install; install(); install()").stderr
    assert errors.count(f"hides the rllab in {Path('rllab').resolve()}") == 1


def test_a_forks_old_ant_steps_and_one_warning_names_the_files_that_are_replaced():
    ant = """
        import numpy as np, theano
        from rllab.envs.base import Step
        from rllab.envs.mujoco.mujoco_env import MujocoEnv
        from sandbox.costs import cost

        class AntEnv(MujocoEnv):
            FILE = "ant.xml"

            def step(self, action):
                self.forward_dynamics(action)
                return Step(self.get_current_obs(), float(np.array([3.0]) - cost(action)), np.bool(0))
    """
    write_script(ant, "rllab/envs/mujoco/ant_env.py")
    write_script("import numpy as np\ndef cost(action): return np.product(action)", "sandbox/costs.py")
    write_script("# No code.", "rllab/envs/__init__.py")
    for name in "__init__", "envs/mujoco/mujoco_env", "envs/normalized_env", "misc/ext":
        write_script("EDITED = True", f"rllab/{name}.py")
    source = """
        import numpy as np, rlframe as rl, rlframe.compat
        rlframe.compat.install(fork=".")
        rlframe.compat.install(fork="rllab")
        from rllab.envs.mujoco.ant_env import AntEnv

        with rl.EnvBatcher(AntEnv, n=2, backend="process") as batch:
            batch.reset()
            print(AntEnv().step(np.ones(8)).reward, *batch.step(np.ones((2, 8))).reward, hasattr(np, "product"))
    """
    result = python(write_script(source))
    assert (result.stdout.split(), result.stderr.count("UserWarning")) == (["2.0", "2.0", "2.0", "False"], 1)
    assert "dropped: __init__.py, envs/mujoco/mujoco_env.py, envs/normalized_env.py. " in result.stderr


def test_rllabs_env_is_ours_and_takes_any_metaclass():
    class Registered(type):
        pass

    class Own(Env, metaclass=Registered):
        pass

    assert Env is rl.Env and Own().get_param_values() is None
