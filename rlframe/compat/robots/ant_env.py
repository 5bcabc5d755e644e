import math

import numpy as np

import rlframe
from rlframe.compat.mujoco_env import MujocoEnv
from rlframe.compat.robots.walker import Walker


class AntEnv(Walker, rlframe.AntEnv, MujocoEnv):
    """`rlframe.AntEnv` on rllab's `MujocoEnv`.

    Its arguments are those of `rlframe.compat.MujocoEnv`.
    """

    ORI_IND = 3  # Where the torso's quaternion starts in qpos.

    def get_ori(self) -> float:
        """The torso's heading in radians: the angle of its x axis, seen from above."""
        quaternion = self._sim.data.qpos[self.ORI_IND : self.ORI_IND + 4]
        w, x, y, z = quaternion / np.linalg.norm(quaternion)
        return math.atan2(2 * (x * y + w * z), w * w + x * x - y * y - z * z)
