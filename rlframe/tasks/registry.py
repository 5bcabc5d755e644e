"""The tasks by name."""

from rlframe.engine.mujoco_env import MujocoEnv
from rlframe.tasks import v5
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
"""rllab's tasks."""

NAMED: dict[str, type[MujocoEnv]] = {**TASKS, **v5.TASKS}
SHORT_NAMES = {"cheetah": "half-cheetah", "humanoid": "simple-humanoid", "pendulum": "inverted-double-pendulum"}


def time_limit_of(maker: object) -> int | None:
    """The steps of an episode of one of these tasks, or of a subclass. None for anything else."""
    if isinstance(maker, type) and issubclass(maker, v5.V5Env):
        return maker.time_limit
    return EPISODE_STEPS if isinstance(maker, type) and issubclass(maker, tuple(TASKS.values())) else None
