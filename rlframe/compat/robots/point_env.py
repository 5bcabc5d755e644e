import numpy as np
from numpy.typing import ArrayLike

import rlframe
from rlframe.compat.mujoco_env import MujocoEnv
from rlframe.core.checks import Array, finite_array


class PointEnv(rlframe.PointEnv, MujocoEnv):
    """`rlframe.PointEnv` on rllab's MujocoEnv."""

    ORI_IND = 2  # Where the heading is in qpos.

    def get_ori(self) -> float:
        """The heading in radians."""
        return float(self._sim.data.qpos[self.ORI_IND])

    def get_xy(self) -> Array:
        """Where it is."""
        return self._sim.data.qpos[:2].copy()

    def set_xy(self, xy: ArrayLike) -> None:
        """Put it at `xy`, with the heading that it has."""
        self._sim.data.qpos[:2] = finite_array("xy", np.ravel(xy), (2,))
        self.model.forward()
