"""The five robots: rlframe's observations and rewards, on rllab's MujocoEnv."""

import math
from typing import Any

import numpy as np

import rlframe
from rlframe.compat import logger
from rlframe.compat.mujoco_env import MujocoEnv


class _Walker:
    def log_diagnostics(self, paths: Any, prefix: str = "") -> None:
        progress = [path["observations"][-1][-3] - path["observations"][0][-3] for path in paths]
        for name in ("Average", "Max", "Min", "Std"):
            logger.record_tabular(f"{prefix}{name}ForwardProgress", logger.STATISTICS[name](progress))


class HopperEnv(_Walker, rlframe.HopperEnv, MujocoEnv):
    pass


class HalfCheetahEnv(_Walker, rlframe.HalfCheetahEnv, MujocoEnv):
    pass


class SimpleHumanoidEnv(_Walker, rlframe.SimpleHumanoidEnv, MujocoEnv):
    pass


class AntEnv(_Walker, rlframe.AntEnv, MujocoEnv):
    ORI_IND = 3  # Where the torso's quaternion starts in qpos.

    def get_ori(self) -> float:
        """The torso's heading in radians: the angle of its x axis, seen from above."""
        quaternion = self._sim.data.qpos[self.ORI_IND : self.ORI_IND + 4]
        w, x, y, z = quaternion / np.linalg.norm(quaternion)
        return math.atan2(2 * (x * y + w * z), w * w + x * x - y * y - z * z)


class InvertedDoublePendulumEnv(rlframe.InvertedDoublePendulumEnv, MujocoEnv):
    def __init__(self, *args: Any, random_start: bool = True, **kwargs: Any) -> None:
        super().__init__(random_start, *args, **kwargs)
