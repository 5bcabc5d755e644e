from typing import ClassVar

from rlframe.engine.mujoco_env import Model
from rlframe.tasks.rllab.simple_humanoid import SimpleHumanoidEnv


class HumanoidEnv(SimpleHumanoidEnv):
    """The task of `SimpleHumanoidEnv`, with the same arguments, for a humanoid with 21 joints."""

    FILE: ClassVar[Model] = "humanoid.xml"
    batched = True
