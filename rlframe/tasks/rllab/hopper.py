from typing import ClassVar, Unpack

import numpy as np

from rlframe.core.aliases import Bools, Observation, Terms
from rlframe.core.checks import Array
from rlframe.engine.mujoco_env import Model, MujocoEnv, MujocoKeywords
from rlframe.engine.terms import TORSO, Physics, X, any_beyond, clipped, columns

MIN_HEIGHT = 0.7  # m; lower counts as fallen
MAX_PITCH = 0.2  # rad
MAX_STATE = 100.0  # For the leg's angles and all velocities.


class HopperEnv(MujocoEnv):
    """A planar one-legged robot, rewarded for hopping forward. An episode ends when it falls.

    Args:
        alive_coeff: The reward for each step, on top of the forward speed.
        ctrl_cost_coeff: A step costs half of this times the action's `effort`.
        *args: At most one, the `file_path` of `MujocoEnv`.
        **kwargs: The keywords of `MujocoEnv`, such as `seed`.
    """

    FILE: ClassVar[Model] = "hopper.xml"
    batched = True

    def __init__(
        self,
        alive_coeff: float = 1,
        ctrl_cost_coeff: float = 0.01,
        *args: Model | None,
        **kwargs: Unpack[MujocoKeywords],
    ) -> None:
        self.alive_coeff = alive_coeff
        self.ctrl_cost_coeff = ctrl_cost_coeff
        super().__init__(*args, **kwargs)

    def observe(self, data: Physics) -> Observation:
        qpos, com = data.qpos, data.subtree_com[..., TORSO, :]
        parts = [qpos[..., :1], qpos[..., 2:], clipped(data.qvel, 10.0), clipped(data.qfrc_constraint, 10.0), com]
        return np.concatenate(parts, axis=-1)

    def reward_terms(self, data: Physics, action: Array) -> Terms:
        return {
            "forward": data.subtree_linvel[..., TORSO, X],
            "alive": self.alive_coeff,
            "control": -0.5 * self.ctrl_cost_coeff * self.effort(action),
        }

    def is_done(self, data: Physics) -> Bools:
        height, _, pitch = columns(data.qpos[..., :3])
        wild = any_beyond(data.qpos[..., 3:], MAX_STATE) | any_beyond(data.qvel, MAX_STATE)
        return (height <= MIN_HEIGHT) | (abs(pitch) >= MAX_PITCH) | wild
