from typing import ClassVar, Unpack

import numpy as np

from rlframe.core.aliases import Bools, Observation, Terms
from rlframe.core.checks import Array
from rlframe.engine.mujoco_env import Model, MujocoEnv, MujocoKeywords
from rlframe.engine.terms import TORSO, Physics, Z, contacts, impact, within

MIN_HEIGHT, MAX_HEIGHT = 0.8, 2.0  # m


class SimpleHumanoidEnv(MujocoEnv):
    """A humanoid with ten joints, rewarded for walking along x. An episode ends when its torso is too low or too high.

    Args:
        vel_deviation_cost_coeff: A step costs half of this times the squared speed sideways and upwards.
        alive_bonus: The reward for each step, on top of the forward speed.
        ctrl_cost_coeff: A step costs half of this times the action's `effort`.
        impact_cost_coeff: A step costs half of this times the sum of the squared contact forces, each clipped to ±1.
        *args: At most one, the `file_path` of `MujocoEnv`.
        **kwargs: The keywords of `MujocoEnv`, such as `seed`.
    """

    FILE: ClassVar[Model] = "simple_humanoid.xml"
    batched = True

    def __init__(
        self,
        vel_deviation_cost_coeff: float = 1e-2,
        alive_bonus: float = 0.2,
        ctrl_cost_coeff: float = 1e-3,
        impact_cost_coeff: float = 1e-5,
        *args: Model | None,
        **kwargs: Unpack[MujocoKeywords],
    ) -> None:
        self.vel_deviation_cost_coeff = vel_deviation_cost_coeff
        self.alive_bonus = alive_bonus
        self.ctrl_cost_coeff = ctrl_cost_coeff
        self.impact_cost_coeff = impact_cost_coeff
        super().__init__(*args, **kwargs)

    def observe(self, data: Physics) -> Observation:
        return np.concatenate([data.qpos, data.qvel, contacts(data), data.subtree_com[..., TORSO, :]], axis=-1)

    def reward_terms(self, data: Physics, action: Array) -> Terms:
        vx, vy, vz = data.subtree_linvel[..., TORSO, :].T
        return {
            "forward": vx,
            "alive": self.alive_bonus,
            "control": -0.5 * self.ctrl_cost_coeff * self.effort(action),
            "impact": -0.5 * self.impact_cost_coeff * impact(data),
            "deviation": -0.5 * self.vel_deviation_cost_coeff * (vy * vy + vz * vz),
        }

    def is_done(self, data: Physics) -> Bools:
        return ~within(data.qpos.T[Z], MIN_HEIGHT, MAX_HEIGHT)
