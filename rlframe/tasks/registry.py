"""The tasks by name."""

from rlframe.engine.mujoco_env import MujocoEnv
from rlframe.tasks import v5
from rlframe.tasks.rllab.ant import AntEnv
from rlframe.tasks.rllab.gather import AntGatherEnv, PointGatherEnv, SwimmerGatherEnv
from rlframe.tasks.rllab.half_cheetah import HalfCheetahEnv
from rlframe.tasks.rllab.hopper import HopperEnv
from rlframe.tasks.rllab.humanoid import HumanoidEnv
from rlframe.tasks.rllab.inverted_double_pendulum import InvertedDoublePendulumEnv
from rlframe.tasks.rllab.maze import AntMazeEnv, PointMazeEnv, SwimmerMazeEnv
from rlframe.tasks.rllab.point import PointEnv
from rlframe.tasks.rllab.simple_humanoid import SimpleHumanoidEnv
from rlframe.tasks.rllab.swimmer import SwimmerEnv
from rlframe.tasks.rllab.walker2d import Walker2DEnv

EPISODE_STEPS = 500  # The limit in rllab's published results.

TASKS: dict[str, type[MujocoEnv]] = {
    "hopper": HopperEnv,
    "half-cheetah": HalfCheetahEnv,
    "ant": AntEnv,
    "simple-humanoid": SimpleHumanoidEnv,
    "inverted-double-pendulum": InvertedDoublePendulumEnv,
    "swimmer": SwimmerEnv,
    "walker2d": Walker2DEnv,
    "full-humanoid": HumanoidEnv,
    "point": PointEnv,
    "point-maze": PointMazeEnv,
    "swimmer-maze": SwimmerMazeEnv,
    "ant-maze": AntMazeEnv,
    "point-gather": PointGatherEnv,
    "swimmer-gather": SwimmerGatherEnv,
    "ant-gather": AntGatherEnv,
}
"""rllab's tasks."""

NAMED: dict[str, type[MujocoEnv]] = {**TASKS, **v5.TASKS}
SHORT_NAMES = {"cheetah": "half-cheetah", "humanoid": "simple-humanoid", "pendulum": "inverted-double-pendulum"}


def time_limit_of(maker: object) -> int | None:
    """The steps of an episode of one of these tasks, or of a subclass. None for anything else."""
    if isinstance(maker, type) and issubclass(maker, v5.V5Env):
        return maker.time_limit
    return EPISODE_STEPS if isinstance(maker, type) and issubclass(maker, tuple(TASKS.values())) else None
