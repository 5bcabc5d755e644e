import rlframe
from rlframe.compat.robots.swimmer_env import SwimmerEnv


class SwimmerMazeEnv(rlframe.SwimmerMazeEnv, SwimmerEnv):
    """`rlframe.SwimmerMazeEnv` on rllab's MujocoEnv."""
