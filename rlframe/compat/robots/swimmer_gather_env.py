import rlframe
from rlframe.compat.robots.swimmer_env import SwimmerEnv


class SwimmerGatherEnv(rlframe.SwimmerGatherEnv, SwimmerEnv):
    """`rlframe.SwimmerGatherEnv` on rllab's MujocoEnv."""
