import rlframe
from rlframe.compat.mujoco_env import MujocoEnv
from rlframe.compat.robots.walker import Walker


class SimpleHumanoidEnv(Walker, rlframe.SimpleHumanoidEnv, MujocoEnv):
    """`rlframe.SimpleHumanoidEnv` on rllab's `MujocoEnv`.

    It takes the task's own arguments, which `rlframe.SimpleHumanoidEnv` describes, and then those of
    `rlframe.compat.MujocoEnv`.
    """
