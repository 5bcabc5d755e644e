import rlframe
from rlframe.compat.robots.swimmer_env import SwimmerEnv


class SwimmerMazeEnv(rlframe.SwimmerMazeEnv, SwimmerEnv):
    """`rlframe.SwimmerMazeEnv` on rllab's `MujocoEnv`.

    It takes the task's own arguments, which `rlframe.SwimmerMazeEnv` describes, and then those of
    `rlframe.compat.MujocoEnv`.
    """
