import rlframe
from rlframe.compat.robots.ant_env import AntEnv


class AntMazeEnv(rlframe.AntMazeEnv, AntEnv):
    """`rlframe.AntMazeEnv` on rllab's MujocoEnv."""
