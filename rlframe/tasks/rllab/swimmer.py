from typing import ClassVar, Unpack

import numpy as np

from rlframe.core.aliases import Observation, Terms
from rlframe.core.checks import Array
from rlframe.engine.mujoco_env import Model, MujocoEnv, MujocoKeywords
from rlframe.engine.terms import TORSO, Physics, X


class SwimmerEnv(MujocoEnv):
    """Three links in a viscous fluid, rewarded for swimming along x. Its episodes never end.

    Args:
        ctrl_cost_coeff: A step costs half of this times the action's `effort`.
        *args: At most one, the `file_path` of `MujocoEnv`.
        **kwargs: The keywords of `MujocoEnv`, such as `seed`.
    """

    FILE: ClassVar[Model] = "swimmer.xml"
    batched = True

    def __init__(self, ctrl_cost_coeff: float = 1e-2, *args: Model | None, **kwargs: Unpack[MujocoKeywords]) -> None:
        self.ctrl_cost_coeff = ctrl_cost_coeff
        super().__init__(*args, **kwargs)

    def observe(self, data: Physics) -> Observation:
        return np.concatenate([data.qpos, data.qvel, data.subtree_com[..., TORSO, :]], axis=-1)

    def reward_terms(self, data: Physics, action: Array) -> Terms:
        return {
            "forward": data.subtree_linvel[..., TORSO, X],
            "control": -0.5 * self.ctrl_cost_coeff * self.effort(action),
        }
