import rlframe
from rlframe.compat.robots.swimmer_env import SwimmerEnv


class SwimmerGatherEnv(rlframe.SwimmerGatherEnv, SwimmerEnv):
    """`rlframe.SwimmerGatherEnv` on rllab's `MujocoEnv`.

    It takes the task's own arguments, which `rlframe.SwimmerGatherEnv` describes, and then those of
    `rlframe.compat.MujocoEnv`.
    """
