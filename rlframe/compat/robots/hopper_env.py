import rlframe
from rlframe.compat.mujoco_env import MujocoEnv
from rlframe.compat.robots.walker import Walker


class HopperEnv(Walker, rlframe.HopperEnv, MujocoEnv):
    """`rlframe.HopperEnv` on rllab's `MujocoEnv`.

    It takes the task's own arguments, which `rlframe.HopperEnv` describes, and then those of
    `rlframe.compat.MujocoEnv`.
    """
