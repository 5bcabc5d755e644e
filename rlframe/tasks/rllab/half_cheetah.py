from typing import ClassVar

import numpy as np

from rlframe.core.aliases import Observation, Terms
from rlframe.core.checks import Array
from rlframe.engine.mujoco_env import Model, MujocoEnv
from rlframe.engine.terms import TORSO, Physics, X, clip, sum_of_squares

CTRL_COST = 0.05


class HalfCheetahEnv(MujocoEnv):
    """A planar two-legged robot, rewarded for running forward.

    Its episodes never end. It takes the arguments of `MujocoEnv`, such as `seed`.
    """

    FILE: ClassVar[Model] = "half_cheetah.xml"
    batched = True

    def observe(self, data: Physics) -> Observation:
        return np.concatenate([data.qpos[..., 1:], data.qvel, data.subtree_com[..., TORSO, :]], axis=-1)

    def reward_terms(self, data: Physics, action: Array) -> Terms:
        applied = clip(action, *self._control_range())
        return {"forward": data.subtree_linvel[..., TORSO, X], "control": -CTRL_COST * sum_of_squares(applied)}
