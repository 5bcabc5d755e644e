import rlframe
from rlframe.compat.robots.simple_humanoid_env import SimpleHumanoidEnv


class HumanoidEnv(rlframe.HumanoidEnv, SimpleHumanoidEnv):
    """`rlframe.HumanoidEnv` on rllab's MujocoEnv."""
