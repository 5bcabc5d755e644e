import rlframe
from rlframe.compat.robots.simple_humanoid_env import SimpleHumanoidEnv


class HumanoidEnv(rlframe.HumanoidEnv, SimpleHumanoidEnv):
    """`rlframe.HumanoidEnv` on rllab's `MujocoEnv`.

    It takes the task's own arguments, which `rlframe.HumanoidEnv` describes, and then those of
    `rlframe.compat.MujocoEnv`.
    """
