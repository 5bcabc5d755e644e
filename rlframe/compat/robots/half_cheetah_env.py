import rlframe
from rlframe.compat.mujoco_env import MujocoEnv
from rlframe.compat.robots.walker import Walker


class HalfCheetahEnv(Walker, rlframe.HalfCheetahEnv, MujocoEnv):
    """`rlframe.HalfCheetahEnv` on rllab's `MujocoEnv`.

    Its arguments are those of `rlframe.compat.MujocoEnv`.
    """
