from typing import Any

import numpy as np

from rlframe.core.checks import Array
from rlframe.engine.mujoco_env import MujocoEnv
from rlframe.engine.terms import TORSO, Physics, Z, contacts, impact, within

MIN_HEIGHT, MAX_HEIGHT = 0.8, 2.0  # m


class SimpleHumanoidEnv(MujocoEnv):
    """A humanoid with ten joints, rewarded for walking along x."""

    FILE = "simple_humanoid.xml"
    batched = True

    def __init__(
        self,
        vel_deviation_cost_coeff: float = 1e-2,
        alive_bonus: float = 0.2,
        ctrl_cost_coeff: float = 1e-3,
        impact_cost_coeff: float = 1e-5,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        self.vel_deviation_cost_coeff = vel_deviation_cost_coeff
        self.alive_bonus = alive_bonus
        self.ctrl_cost_coeff = ctrl_cost_coeff
        self.impact_cost_coeff = impact_cost_coeff
        super().__init__(*args, **kwargs)

    def observe(self, data: Physics) -> Array:
        return np.concatenate([data.qpos, data.qvel, contacts(data), data.subtree_com[..., TORSO, :]], axis=-1)

    def reward_terms(self, data: Physics, action: Array) -> dict[str, Any]:
        vx, vy, vz = data.subtree_linvel[..., TORSO, :].T
        return {
            "forward": vx,
            "alive": self.alive_bonus,
            "control": -0.5 * self.ctrl_cost_coeff * self.effort(action),
            "impact": -0.5 * self.impact_cost_coeff * impact(data),
            "deviation": -0.5 * self.vel_deviation_cost_coeff * (vy * vy + vz * vz),
        }

    def is_done(self, data: Physics) -> Array:
        return ~within(data.qpos.T[Z], MIN_HEIGHT, MAX_HEIGHT)
