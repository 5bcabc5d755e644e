import rlframe
from rlframe.compat.mujoco_env import MujocoEnv
from rlframe.compat.robots.walker import Walker


class SwimmerEnv(Walker, rlframe.SwimmerEnv, MujocoEnv):
    """`rlframe.SwimmerEnv` on rllab's MujocoEnv."""

    ORI_IND = 2  # Where the heading is in qpos.

    def get_ori(self) -> float:
        """The heading in radians."""
        return float(self._sim.data.qpos[self.ORI_IND])
