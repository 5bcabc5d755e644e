"""rllab's names on top of rlframe's classes. After `install()`, `import rllab...` works. See docs/rllab.md."""

from rlframe.compat.columns import Column
from rlframe.compat.env import Env
from rlframe.compat.importer import install
from rlframe.compat.mujoco_env import MujocoEnv
from rlframe.compat.others import GymEnv
from rlframe.compat.robots import (
    AntEnv,
    AntGatherEnv,
    AntMazeEnv,
    HalfCheetahEnv,
    HopperEnv,
    HumanoidEnv,
    InvertedDoublePendulumEnv,
    PointEnv,
    PointGatherEnv,
    PointMazeEnv,
    SimpleHumanoidEnv,
    SwimmerEnv,
    SwimmerGatherEnv,
    SwimmerMazeEnv,
    Walker2DEnv,
)
from rlframe.compat.views import DataView, ModelView, StructView
from rlframe.serializable import names

__all__ = [
    "AntEnv",
    "AntGatherEnv",
    "AntMazeEnv",
    "Column",
    "DataView",
    "Env",
    "GymEnv",
    "HalfCheetahEnv",
    "HopperEnv",
    "HumanoidEnv",
    "InvertedDoublePendulumEnv",
    "ModelView",
    "MujocoEnv",
    "PointEnv",
    "PointGatherEnv",
    "PointMazeEnv",
    "SimpleHumanoidEnv",
    "StructView",
    "SwimmerEnv",
    "SwimmerGatherEnv",
    "SwimmerMazeEnv",
    "Walker2DEnv",
    "install",
]

names.publish(__name__, map(globals().__getitem__, __all__))
