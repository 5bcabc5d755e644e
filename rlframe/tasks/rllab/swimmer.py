from typing import Any

import numpy as np

from rlframe.core.checks import Array
from rlframe.engine.mujoco_env import MujocoEnv
from rlframe.engine.terms import TORSO, Physics, X


class SwimmerEnv(MujocoEnv):
    """Three links in a viscous fluid, rewarded for swimming along x."""

    FILE = "swimmer.xml"
    batched = True

    def __init__(self, ctrl_cost_coeff: float = 1e-2, *args: Any, **kwargs: Any) -> None:
        self.ctrl_cost_coeff = ctrl_cost_coeff
        super().__init__(*args, **kwargs)

    def observe(self, data: Physics) -> Array:
        return np.concatenate([data.qpos, data.qvel, data.subtree_com[..., TORSO, :]], axis=-1)

    def reward_terms(self, data: Physics, action: Array) -> dict[str, Any]:
        return {
            "forward": data.subtree_linvel[..., TORSO, X],
            "control": -0.5 * self.ctrl_cost_coeff * self.effort(action),
        }
