from typing import ClassVar, Unpack

import numpy as np

from rlframe.core.aliases import Bools, Observation, Terms
from rlframe.core.checks import Array
from rlframe.engine.mujoco_env import Model, MujocoEnv, MujocoKeywords
from rlframe.engine.terms import TORSO, Physics, X, clip, columns

MIN_HEIGHT, MAX_HEIGHT = 0.8, 2.0  # m
MAX_PITCH = 1.0  # rad


class Walker2DEnv(MujocoEnv):
    """A planar robot with two legs, rewarded for walking forward. An episode ends when it falls.

    Args:
        ctrl_cost_coeff: A step costs half of this times the `effort` of the action, clipped to its bounds.
        *args: At most one, the `file_path` of `MujocoEnv`.
        **kwargs: The keywords of `MujocoEnv`, such as `seed`.
    """

    FILE: ClassVar[Model] = "walker2d.xml"
    batched = True

    def __init__(self, ctrl_cost_coeff: float = 1e-2, *args: Model | None, **kwargs: Unpack[MujocoKeywords]) -> None:
        self.ctrl_cost_coeff = ctrl_cost_coeff
        super().__init__(*args, **kwargs)

    def observe(self, data: Physics) -> Observation:
        return np.concatenate([data.qpos, data.qvel, data.subtree_com[..., TORSO, :]], axis=-1)

    def reward_terms(self, data: Physics, action: Array) -> Terms:
        return {
            "forward": data.subtree_linvel[..., TORSO, X],
            "control": -0.5 * self.ctrl_cost_coeff * self.effort(clip(action, *self.action_bounds)),
        }

    def is_done(self, data: Physics) -> Bools:
        height, _, pitch = columns(data.qpos[..., :3])
        return (height <= MIN_HEIGHT) | (height >= MAX_HEIGHT) | (abs(pitch) >= MAX_PITCH)
