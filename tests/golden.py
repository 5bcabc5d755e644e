"""Writes the golden files that are missing. Those that exist are promises, and are never written again.

`python tests/golden_script.py write` writes those that hold a script's classes. states/native-groups.gz starts Ray:
write it with the `loopback_settings` of ray_cluster.py.
"""

import copy
import csv
import gzip
import logging
import os
import pickle
import queue
import sys
import tempfile
import threading
import types
from pathlib import Path

import cases
import cloudpickle
import golden_states
import gymnasium.envs.classic_control
import mujoco
import numpy as np
from subjects import Point, Troublesome
from support import command, started
from tqdm import tqdm

import rlframe
from rlframe.physics.mjcf import ModelSource
from rlframe.savers import torch_internals

FOLDER = Path(__file__).resolve().parent / "data" / "golden"
SCRIPT_FOLDER = FOLDER / "script"  # Files that hold bytecode.
VALUES_FOLDER = FOLDER / "values"  # Files that hold something other than an env.
STATES_FOLDER = FOLDER / "states"  # Files that hold the rarer states of golden_states.py.
TRAIN_ARGUMENTS = ("train", "inverted-double-pendulum", "--seed", 3)
STEPS = 3
# Of the envs that only differ in the other library's class, one of each family.
OTHER_SUITES = ("CartPole-v1", "Ant-v5", "LunarLander-v3", "finger-spin")
NAMES = [
    name for name in cases.CASES if not name.startswith(("gym-", "gymnasium-", "state-")) or name.endswith(OTHER_SUITES)
]


class Odds(rlframe.HopperEnv):
    """What the cases do not hold."""

    rebuild_on_load = ("handle",)

    def __init__(self):
        super().__init__(seed=0)
        self.handle, self.lock, self.torso = iter(x for x in (1,)), threading.Lock(), self.data.body("torso")
        self.schedules = rlframe.CappedCubicVideoSchedule(), rlframe.FixedIntervalVideoSchedule(2)
        self.policy = rlframe.LinearPolicy(Point().spec, np.eye(2), np.zeros(2), np.ones(2))
        self.recorded = rlframe.GymEnv("CartPole-v1", log_dir="/nonexistent", record_log=True)
        self.large = np.arange(20_000.0) % 7


def odds():
    env = Odds()
    env.for_torch = rlframe.ToTorch(Point())  # Not in the constructor, which runs on load: that would need PyTorch.
    return rlframe.TimeLimit(env, 9)


class Geared(rlframe.HopperEnv):
    """At version 1, `gear` was a percentage."""

    state_version = 2

    def __init__(self):
        super().__init__(seed=0)
        self.gear = 0.5

    @staticmethod
    def migrate_state(state, version):
        state["gear"] /= 100

    def step(self, action):
        return super().step(self.gear * action)


class Bonus(rlframe.NormalizedEnv):
    """At version 1, `bonus` was a percentage."""

    state_version = 2

    def __init__(self, env):
        super().__init__(env, normalize_obs=True)
        self.bonus = 0.25

    @staticmethod
    def migrate_state(state, version):
        state["bonus"] /= 100

    def step(self, action):
        observation, reward, done, info = super().step(action)
        return rlframe.Step(observation, reward + self.bonus, done, **info)


class Mapped(rlframe.HopperEnv):
    """Has an array so large that a worker leaves it out of its pickle."""

    def __init__(self):
        super().__init__()
        self.heights = np.arange(10_000.0) % 7

    def step(self, action):
        step = super().step(action)
        return step._replace(reward=step.reward + self.heights[-1])


class Tally(gymnasium.Env):
    """Keeps its count where pickle cannot reach it."""

    observation_space = gymnasium.spaces.Box(0, np.inf, (1,), np.float64)
    action_space = gymnasium.spaces.Discrete(3)

    def __init__(self):
        self.count_from(0)

    def count_from(self, start):
        self.numbers = (number for number in range(start, sys.maxsize))

    def upcoming(self):
        self.count_from(number := next(self.numbers))
        return number

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1), {}

    def step(self, action):
        return np.array([float(next(self.numbers))]), self.np_random.random(), False, False, {}


rlframe.register_gym_state(Tally, Tally.upcoming, Tally.count_from)

MORE_ENVS = {
    "odds": odds,
    "state-version-2": lambda: started(Bonus(Geared()), 20),
    "registered-gym-state": lambda: started(rlframe.GymEnv(Tally()), 20),
    "packed-members": lambda: started(rlframe.EnvBatcher(Mapped, n=3, seed=0, backend="process", workers=2)),
}


class Holder(rlframe.Serializable):
    def __init__(self):
        self.log, self.out, self.err = open(os.devnull, "w"), sys.stdout, sys.stderr  # noqa: SIM115
        with open(os.devnull, "rb") as self.closed:
            self.lock = threading.RLock()


def member_error():
    batch = rlframe.EnvBatcher(Troublesome, n=2, backend="serial")
    batch.reset()
    batch.set_attr("trouble", [None, "raise"])
    try:
        batch.step(np.zeros((2, 2)))
    except rlframe.MemberError as error:
        error.args = (str(error).partition("\n")[0],)  # The traceback has this machine's paths.
        return error


def with_renderer():
    """Needs MUJOCO_GL set, on a machine without a display."""
    env = rlframe.HopperEnv(seed=0)
    env.camera = mujoco.Renderer(env.model, 24, 32)
    return env


def large_tensor():
    import torch

    return {"large": torch.arange(1 << 19, dtype=torch.float32) % 7, "small": torch.ones(3, requires_grad=True)}


def saver_values():
    """What has a built-in saver, other than PyTorch's objects."""
    base, waiting, logger = np.arange(12.0).reshape(3, 4), queue.SimpleQueue(), logging.getLogger("golden")
    waiting.put(1)
    logger.setLevel(logging.INFO)
    holder = Holder()
    holder.writer, holder.handler = csv.writer(holder.log, delimiter=";"), logging.StreamHandler(sys.stdout)
    holder.waiting, holder.bar, holder.logger = waiting, tqdm(total=9, initial=4, disable=True), logger
    holder.base, holder.column, holder.text = base, base[:, 1], bytes(range(256)) * 4096
    holder.source = ModelSource("model.xml", "<mujoco/>", (("a", b"one"), ("b", b"other")))
    holder.table, holder.easy = rlframe.Log("/nonexistent/log.csv"), gymnasium.utils.EzPickle()
    return holder


def tensors():
    import torch
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    whole, weight = torch.zeros(200, 200), torch.nn.Parameter(torch.ones(2))
    (3 * weight).sum().backward()
    envs = VecNormalize(DummyVecEnv([gymnasium.envs.classic_control.CartPoleEnv]))
    envs.reset()
    return [whole, whole[1], weight, 2 * weight, torch.eye(2).to_sparse(), envs]


def scheduled_network():
    import torch

    holder = rlframe.Serializable()
    holder.net = torch.nn.utils.parametrizations.spectral_norm(torch.nn.Linear(2, 2))
    holder.net.bias.register_hook(torch.utils.hooks.unserializable_hook(torch.nn.Tanh()))
    holder.scheduler = torch.optim.lr_scheduler.StepLR(torch.optim.SGD(holder.net.parameters()), 1)
    return holder


def scheduled_step():
    holder = scheduled_network()
    holder.step = torch_internals.ScheduledStep(holder.scheduler.optimizer)  # As a load leaves it.
    return holder


def small_a2c():
    from stable_baselines3 import A2C
    from stable_baselines3.common.logger import Logger

    model = A2C("MlpPolicy", "CartPole-v1", policy_kwargs={"net_arch": [4]}, seed=0, device="cpu")
    model.set_logger(Logger(None, []))
    return model


def stopped_sb3_run():
    from stable_baselines3.common.callbacks import StopTrainingOnMaxEpisodes

    def stop(*_):
        checkpoints.stop_requested = True
        return True

    with tempfile.TemporaryDirectory() as folder, rlframe.Checkpointer(folder) as checkpoints:
        return rlframe.learn_sb3(checkpoints, small_a2c, 20, callback=[StopTrainingOnMaxEpisodes(99), stop])


def bare_physics():
    from dm_control.mujoco import Physics

    physics = Physics.from_xml_string(
        '<mujoco><worldbody><body><freejoint/><geom size="1"/></body></worldbody></mujoco>'
    )
    physics.step()
    return physics


def native_ids():
    """One env, a vector whose members wait for their restart, and their spec."""
    single, vector = gymnasium.make("native/Hopper-v5"), gymnasium.make_vec("native/Hopper-v5", 2, max_episode_steps=1)
    for env in (single, vector):
        env.reset(seed=0)
        env.step(np.ones(env.action_space.shape))
    return single, vector, gymnasium.spec("native/Hopper-v5")


def ppo():
    experiment = rlframe.PPO("hopper", settings={"members": 2, "rollout_steps": 30, "epochs": 2, "hidden": 4})
    experiment.iterate()
    following = copy.deepcopy(experiment)
    following.iterate()
    return experiment, [value.numpy() for value in following.actor.state_dict().values()]


def episode_reader():
    """A buffer of the episodes 1 to 3, and an iterator that is at episode 0."""
    buffer = rlframe.SimpleReplayBuffer(Point().spec, 3)
    for number in range(4):
        if number == 3:
            episodes = buffer.episodes()
        buffer.add_sample([number, 0], [0, 0], number, True, [0, 0])
    return buffer, episodes


ERRORS = (
    rlframe.CheckpointError,
    rlframe.EnvCheckError,
    rlframe.RenderError,
    rlframe.ResumeCheckError,
    rlframe.SaveError,
)

VALUES = {
    "errors": lambda: [kind("the cause") for kind in ERRORS],
    "episode-reader": episode_reader,
    "ppo": ppo,
    "bare-physics": bare_physics,
    "global-generator": lambda: np.random.normal.__self__,
    "savers": saver_values,
    "tensors": tensors,
    "scheduled-network": scheduled_network,
    "scheduled-step": scheduled_step,
    "stopped-sb3-run": stopped_sb3_run,
    "files": Holder,
    "member-error": member_error,
    "renderer": with_renderer,
    "vector-spec": lambda: gymnasium.spec("rlframe/Hopper-v0"),
    "native-ids": native_ids,
    "base-class": lambda: rlframe.Env.__base__,
    "global-stream": rlframe.compat.HopperEnv,
    "global-until-seeded": rlframe.compat.Env,
    "tensor": large_tensor,
}


def saved_forms(subject, dumps=pickle.dumps):
    with tempfile.TemporaryDirectory() as folder:
        rlframe.save(subject, path := Path(folder, "golden.rlf"))
        return {"checkpoint": path.read_bytes(), "pickle": dumps(subject, protocol=4)}


def pack(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(gzip.compress(pickle.dumps(content, protocol=4), mtime=0))


def unpack(path):
    """The content of a golden file. Its checkpoint is put in the working folder, as golden.rlf."""
    content = pickle.loads(gzip.decompress(path.read_bytes()))
    Path("golden.rlf").write_bytes(content["checkpoint"])
    return content


def both_forms(path):
    plain = unpack(path)["pickle"]
    return rlframe.load("golden.rlf"), pickle.loads(plain)


def assert_close(found, expected, tolerance):
    if isinstance(expected, dict):
        found, expected = [found[key] for key in expected], list(expected.values())
    if isinstance(expected, list | tuple):
        for a, b in zip(found, expected, strict=True):
            assert_close(a, b, tolerance)
    else:
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=tolerance)


def opened(path):
    """What the checkpoint and the pickle of a golden file hold, after each has carried on as it should."""
    expected, forms = unpack(path)["expected"], both_forms(path)
    for loaded in forms:
        assert_close(cases.carry_on(loaded, STEPS), expected, 1e-5)
    return forms


def write(name, subject):
    if name == "gymnasium-Ant-v5":  # It notes where Gymnasium is installed.
        subject.env.unwrapped.fullpath = "ant.xml"
    pack(FOLDER / f"{name}.gz", saved_forms(subject) | {"expected": cases.carry_on(subject, STEPS)})


def write_script_files(makers, a_class):
    leave_folders_out_of_bytecode()
    for name, make in (makers | {"class": lambda: a_class}).items():
        if not (path := SCRIPT_FOLDER / f"{name}.gz").exists():
            np.random.seed(0)
            content = saved_forms(subject := make(), cloudpickle.dumps) | {"python": sys.version_info[:2]}
            env = started(subject(seed=1)) if name == "class" else subject
            pack(path, content | {"expected": cases.carry_on(env, STEPS)})


def leave_folders_out_of_bytecode():
    """A function that is saved by value notes the full path of its file."""
    table = cloudpickle.Pickler.dispatch_table
    reduce = table[types.CodeType]
    table[types.CodeType] = lambda code: reduce(code.replace(co_filename=Path(code.co_filename).name))
    for module in map(sys.modules.get, ("__main__", "dataclasses", "reprlib", "rlframe.engine.mujoco_env")):
        module.__file__ = Path(module.__file__).name


def main():
    for name in [*NAMES, *MORE_ENVS]:
        if not (FOLDER / f"{name}.gz").exists():
            np.random.seed(0)
            write(name, MORE_ENVS[name]() if name in MORE_ENVS else cases.begin(name))
    for name, make in VALUES.items():
        if not (path := VALUES_FOLDER / f"{name}.gz").exists():
            pack(path, saved_forms(make()))
    for name, (make, carry_on) in golden_states.STATES.items():
        if not (path := STATES_FOLDER / f"{name}.gz").exists():
            np.random.seed(0)
            pack(path, saved_forms(subject := make()) | {"expected": carry_on(subject)})
    if not (FOLDER / "folder").exists():
        with rlframe.Checkpointer(FOLDER / "folder") as checkpoints:
            checkpoints.save({"values": np.full(1 << 20, 3, np.uint8)})
    if not (FOLDER / "train").exists():
        command(*TRAIN_ARGUMENTS, "--iterations", 2, "--dir", FOLDER / "train", cwd=FOLDER)
        search = rlframe.load(FOLDER / "train")
        search.iterate()
        np.save(FOLDER / "train-next-weights.npy", search.weights)


if __name__ == "__main__":
    import golden  # Under its own name, so that `Odds` is saved as a class of this module.

    golden.main()
