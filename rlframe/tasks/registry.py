"""The five robots by name."""

from rlframe.engine.mujoco_env import MujocoEnv
from rlframe.tasks.rllab.ant import AntEnv
from rlframe.tasks.rllab.half_cheetah import HalfCheetahEnv
from rlframe.tasks.rllab.hopper import HopperEnv
from rlframe.tasks.rllab.inverted_double_pendulum import InvertedDoublePendulumEnv
from rlframe.tasks.rllab.simple_humanoid import SimpleHumanoidEnv

EPISODE_STEPS = 500  # The limit in rllab's published results.

TASKS: dict[str, type[MujocoEnv]] = {
    "hopper": HopperEnv,
    "half-cheetah": HalfCheetahEnv,
    "ant": AntEnv,
    "simple-humanoid": SimpleHumanoidEnv,
    "inverted-double-pendulum": InvertedDoublePendulumEnv,
}
