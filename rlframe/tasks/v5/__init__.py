"""Gymnasium's eleven MuJoCo tasks, version 5, on its model files and with its keywords. They give its numbers."""

from rlframe.serializable import names
from rlframe.tasks.v5.ant import AntEnv
from rlframe.tasks.v5.base import V5Env
from rlframe.tasks.v5.half_cheetah import HalfCheetahEnv
from rlframe.tasks.v5.hopper import HopperEnv
from rlframe.tasks.v5.humanoid import HumanoidEnv
from rlframe.tasks.v5.humanoid_standup import HumanoidStandupEnv
from rlframe.tasks.v5.inverted_double_pendulum import InvertedDoublePendulumEnv
from rlframe.tasks.v5.inverted_pendulum import InvertedPendulumEnv
from rlframe.tasks.v5.pusher import PusherEnv
from rlframe.tasks.v5.reacher import ReacherEnv
from rlframe.tasks.v5.swimmer import SwimmerEnv
from rlframe.tasks.v5.walker2d import Walker2dEnv

__all__ = [
    "TASKS",
    "AntEnv",
    "HalfCheetahEnv",
    "HopperEnv",
    "HumanoidEnv",
    "HumanoidStandupEnv",
    "InvertedDoublePendulumEnv",
    "InvertedPendulumEnv",
    "PusherEnv",
    "ReacherEnv",
    "SwimmerEnv",
    "V5Env",
    "Walker2dEnv",
]

TASKS: dict[str, type[V5Env]] = {
    f"{cls.__name__.removesuffix('Env')}-v5": cls
    for cls in (
        *(HopperEnv, Walker2dEnv, HalfCheetahEnv, AntEnv, HumanoidEnv, HumanoidStandupEnv, SwimmerEnv),
        *(InvertedPendulumEnv, InvertedDoublePendulumEnv, ReacherEnv, PusherEnv),
    )
}
"""The classes by Gymnasium's ids."""

names.publish("rlframe.v5", [V5Env, *TASKS.values()])
