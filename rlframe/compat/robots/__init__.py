"""rlframe's tasks on rllab's MujocoEnv.

Each file has the name of rllab's, because old code takes the names of models from `__module__`. Plain pickles hold
these names too, so the files stay where they are.
"""

from rlframe.compat.robots.ant_env import AntEnv
from rlframe.compat.robots.ant_gather_env import AntGatherEnv
from rlframe.compat.robots.ant_maze_env import AntMazeEnv
from rlframe.compat.robots.half_cheetah_env import HalfCheetahEnv
from rlframe.compat.robots.hopper_env import HopperEnv
from rlframe.compat.robots.humanoid_env import HumanoidEnv
from rlframe.compat.robots.inverted_double_pendulum_env import InvertedDoublePendulumEnv
from rlframe.compat.robots.point_env import PointEnv
from rlframe.compat.robots.point_gather_env import PointGatherEnv
from rlframe.compat.robots.point_maze_env import PointMazeEnv
from rlframe.compat.robots.simple_humanoid_env import SimpleHumanoidEnv
from rlframe.compat.robots.swimmer_env import SwimmerEnv
from rlframe.compat.robots.swimmer_gather_env import SwimmerGatherEnv
from rlframe.compat.robots.swimmer_maze_env import SwimmerMazeEnv
from rlframe.compat.robots.walker2d_env import Walker2DEnv

__all__ = [
    "AntEnv",
    "AntGatherEnv",
    "AntMazeEnv",
    "HalfCheetahEnv",
    "HopperEnv",
    "HumanoidEnv",
    "InvertedDoublePendulumEnv",
    "PointEnv",
    "PointGatherEnv",
    "PointMazeEnv",
    "SimpleHumanoidEnv",
    "SwimmerEnv",
    "SwimmerGatherEnv",
    "SwimmerMazeEnv",
    "Walker2DEnv",
]
