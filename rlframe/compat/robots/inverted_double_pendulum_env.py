from typing import Any, Unpack

import rlframe
from rlframe.compat.mujoco_env import AllKeywords, MujocoEnv


class InvertedDoublePendulumEnv(rlframe.InvertedDoublePendulumEnv, MujocoEnv):
    """`rlframe.InvertedDoublePendulumEnv` on rllab's `MujocoEnv`.

    Args:
        *args: Positional arguments of `rlframe.compat.MujocoEnv`.
        random_start: As in `rlframe.InvertedDoublePendulumEnv`, but only by keyword, as in rllab.
        **kwargs: Keyword arguments of `rlframe.compat.MujocoEnv`.
    """

    def __init__(self, *args: Any, random_start: bool = True, **kwargs: Unpack[AllKeywords]) -> None:
        super().__init__(random_start, *args, **kwargs)  # type: ignore[misc]
