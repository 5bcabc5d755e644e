import rlframe
from rlframe.compat.mujoco_env import MujocoEnv
from rlframe.compat.robots.walker import Walker


class SimpleHumanoidEnv(Walker, rlframe.SimpleHumanoidEnv, MujocoEnv):
    """`rlframe.SimpleHumanoidEnv` on rllab's MujocoEnv."""
