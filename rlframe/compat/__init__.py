"""rllab's names on top of rlframe's classes. After `install()`, `import rllab...` works. See docs/rllab.md."""

from rlframe.compat.importer import install
from rlframe.compat.mujoco_env import MujocoEnv
from rlframe.compat.others import GymEnv
from rlframe.compat.robots import AntEnv, HalfCheetahEnv, HopperEnv, InvertedDoublePendulumEnv, SimpleHumanoidEnv
from rlframe.compat.views import DataView, ModelView, StructView
from rlframe.serializable import names

__all__ = [
    "AntEnv",
    "DataView",
    "GymEnv",
    "HalfCheetahEnv",
    "HopperEnv",
    "InvertedDoublePendulumEnv",
    "ModelView",
    "MujocoEnv",
    "SimpleHumanoidEnv",
    "StructView",
    "install",
]

names.publish(__name__, map(globals().__getitem__, __all__))
