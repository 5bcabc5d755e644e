import rlframe
from rlframe.compat.robots.point_env import PointEnv


class PointGatherEnv(rlframe.PointGatherEnv, PointEnv):
    """`rlframe.PointGatherEnv` on rllab's MujocoEnv."""
