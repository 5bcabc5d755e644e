import rlframe
from rlframe.compat.mujoco_env import MujocoEnv
from rlframe.compat.robots.walker import Walker


class SwimmerEnv(Walker, rlframe.SwimmerEnv, MujocoEnv):
    """`rlframe.SwimmerEnv` on rllab's `MujocoEnv`.

    It takes the task's own arguments, which `rlframe.SwimmerEnv` describes, and then those of
    `rlframe.compat.MujocoEnv`.
    """

    ORI_IND = 2  # Where the heading is in qpos.

    def get_ori(self) -> float:
        """Return the heading in radians."""
        return float(self._sim.data.qpos[self.ORI_IND])
