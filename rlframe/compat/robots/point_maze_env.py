import rlframe
from rlframe.compat.robots.point_env import PointEnv


class PointMazeEnv(rlframe.PointMazeEnv, PointEnv):
    """`rlframe.PointMazeEnv` on rllab's MujocoEnv."""
