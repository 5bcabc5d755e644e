from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from rlframe.core.checks import Array, finite_array
from rlframe.engine.mujoco_env import Model, MujocoEnv
from rlframe.engine.terms import Physics, clipped

MAX_COORDINATE = 7.0  # m


class PointEnv(MujocoEnv):
    """A ball without dynamics or rewards. It turns by `action[1]`, and then moves ahead by `action[0]`.

    Its episodes never end. It takes the arguments of `MujocoEnv`, such as `seed`.
    """

    FILE: ClassVar[Model] = "point.xml"
    batched = True
    has_dynamics = False

    def before_physics(self, data: Physics, action: Array) -> Array:
        data.qpos[..., 2] += action[..., 1]
        heading = data.qpos[..., 2:]
        ahead = np.concatenate([np.cos(heading), np.sin(heading)], axis=-1)
        data.qpos[..., :2] = clipped(data.qpos[..., :2] + action[..., :1] * ahead, MAX_COORDINATE)
        return np.zeros(2)

    def get_xy(self) -> Array:
        """Return the ball's position (x, y)."""
        return self.data.qpos[..., :2].copy()

    def set_xy(self, xy: ArrayLike) -> None:
        """Put the ball at the position `xy`, with the heading that it has."""
        self.set_state([*finite_array("xy", xy, (2,)), *self.data.qpos[2:]], self.data.qvel)
