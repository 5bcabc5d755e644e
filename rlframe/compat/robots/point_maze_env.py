import rlframe
from rlframe.compat.robots.point_env import PointEnv


class PointMazeEnv(rlframe.PointMazeEnv, PointEnv):
    """`rlframe.PointMazeEnv` on rllab's `MujocoEnv`.

    It takes the task's own arguments, which `rlframe.PointMazeEnv` describes, and then those of
    `rlframe.compat.MujocoEnv`.
    """
