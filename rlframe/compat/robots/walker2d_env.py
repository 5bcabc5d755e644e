import rlframe
from rlframe.compat.mujoco_env import MujocoEnv
from rlframe.compat.robots.walker import Walker


class Walker2DEnv(Walker, rlframe.Walker2DEnv, MujocoEnv):
    """`rlframe.Walker2DEnv` on rllab's `MujocoEnv`.

    It takes the task's own arguments, which `rlframe.Walker2DEnv` describes, and then those of
    `rlframe.compat.MujocoEnv`.
    """
