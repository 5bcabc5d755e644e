"""The five robots by name."""

from rlframe.envs.mujoco.ant import AntEnv
from rlframe.envs.mujoco.base import MujocoEnv
from rlframe.envs.mujoco.half_cheetah import HalfCheetahEnv
from rlframe.envs.mujoco.hopper import HopperEnv
from rlframe.envs.mujoco.inverted_double_pendulum import InvertedDoublePendulumEnv
from rlframe.envs.mujoco.simple_humanoid import SimpleHumanoidEnv

EPISODE_STEPS = 500  # The limit in rllab's published results.

TASKS: dict[str, type[MujocoEnv]] = {
    "hopper": HopperEnv,
    "half-cheetah": HalfCheetahEnv,
    "ant": AntEnv,
    "simple-humanoid": SimpleHumanoidEnv,
    "inverted-double-pendulum": InvertedDoublePendulumEnv,
}
