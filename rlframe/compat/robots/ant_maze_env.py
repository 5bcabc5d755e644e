import rlframe
from rlframe.compat.robots.ant_env import AntEnv


class AntMazeEnv(rlframe.AntMazeEnv, AntEnv):
    """`rlframe.AntMazeEnv` on rllab's `MujocoEnv`.

    It takes the task's own arguments, which `rlframe.AntMazeEnv` describes, and then those of
    `rlframe.compat.MujocoEnv`.
    """
