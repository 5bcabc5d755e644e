import rlframe
from rlframe.compat.robots.ant_env import AntEnv


class AntGatherEnv(rlframe.AntGatherEnv, AntEnv):
    """`rlframe.AntGatherEnv` on rllab's `MujocoEnv`.

    It takes the task's own arguments, which `rlframe.AntGatherEnv` describes, and then those of
    `rlframe.compat.MujocoEnv`.
    """
