import rlframe
from rlframe.compat.robots.point_env import PointEnv


class PointGatherEnv(rlframe.PointGatherEnv, PointEnv):
    """`rlframe.PointGatherEnv` on rllab's `MujocoEnv`.

    It takes the task's own arguments, which `rlframe.PointGatherEnv` describes, and then those of
    `rlframe.compat.MujocoEnv`.
    """
