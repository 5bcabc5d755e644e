import rlframe
from rlframe.compat.mujoco_env import MujocoEnv
from rlframe.compat.robots.walker import Walker


class Walker2DEnv(Walker, rlframe.Walker2DEnv, MujocoEnv):
    """`rlframe.Walker2DEnv` on rllab's MujocoEnv."""
