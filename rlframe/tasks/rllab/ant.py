from typing import ClassVar

import numpy as np

from rlframe.core.aliases import Bools, Observation, Terms
from rlframe.core.checks import Array
from rlframe.engine.mujoco_env import Model, MujocoEnv
from rlframe.engine.terms import TORSO, Physics, X, Z, contacts, impact, within

MIN_HEIGHT, MAX_HEIGHT = 0.2, 1.0  # m
ALIVE_BONUS = 0.05
CTRL_COST = 0.005
IMPACT_COST = 0.0005


class AntEnv(MujocoEnv):
    """A four-legged robot, rewarded for walking along x.

    An episode ends when its torso is too low or too high. It takes the arguments of `MujocoEnv`, such as `seed`.
    """

    FILE: ClassVar[Model] = "ant.xml"
    batched = True

    def observe(self, data: Physics) -> Observation:
        parts = [data.qpos, data.qvel, contacts(data), data.xmat[..., TORSO, :], data.subtree_com[..., TORSO, :]]
        return np.concatenate(parts, axis=-1)

    def reward_terms(self, data: Physics, action: Array) -> Terms:
        return {
            "forward": data.subtree_linvel[..., TORSO, X],
            "alive": ALIVE_BONUS,
            "control": -CTRL_COST * self.effort(action),
            "impact": -IMPACT_COST * impact(data),
        }

    def is_done(self, data: Physics) -> Bools:
        return ~within(data.qpos.T[Z], MIN_HEIGHT, MAX_HEIGHT)
