import rlframe
from rlframe.compat.robots.ant_env import AntEnv


class AntGatherEnv(rlframe.AntGatherEnv, AntEnv):
    """`rlframe.AntGatherEnv` on rllab's MujocoEnv."""
