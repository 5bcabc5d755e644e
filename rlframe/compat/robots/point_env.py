import numpy as np
from numpy.typing import ArrayLike

import rlframe
from rlframe.compat.mujoco_env import MujocoEnv
from rlframe.core.checks import Array, finite_array


class PointEnv(rlframe.PointEnv, MujocoEnv):
    """`rlframe.PointEnv` on rllab's `MujocoEnv`.

    Its arguments are those of `rlframe.compat.MujocoEnv`.
    """

    ORI_IND = 2  # Where the heading is in qpos.

    def get_ori(self) -> float:
        """Return the heading in radians."""
        return float(self._sim.data.qpos[self.ORI_IND])

    def get_xy(self) -> Array:
        """Return the point's position on the floor, as a new array of x and y."""
        return self._sim.data.qpos[:2].copy()

    def set_xy(self, xy: ArrayLike) -> None:
        """Put the point at the position `xy` on the floor. It keeps its heading."""
        self._sim.data.qpos[:2] = finite_array("xy", np.ravel(xy), (2,))
        self.model.forward()
