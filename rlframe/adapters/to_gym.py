"""Our envs as those of gym 0.26."""

import functools
from typing import Any

from rlframe.adapters.five_values import FiveValueEnv
from rlframe.env import Env
from rlframe.extras import require


def to_gym(env: Any, render_mode: str | None = None) -> Any:
    """A `gym.Env`, with gym 0.26's five-value step."""
    if not isinstance(env, Env) or env.nenvs is not None:
        raise TypeError(f"env must be one rlframe env (for a batch, see to_gymnasium), got {env!r}")
    return adapter_class()(env, render_mode)


@functools.cache
def adapter_class() -> type:
    """Made on first use, because gym is optional. Pickles find it as `rlframe.GymAdapter`."""
    gym: Any = require("gym", "gym")

    class GymAdapter(FiveValueEnv, gym.Env):
        __module__, __qualname__ = "rlframe", "GymAdapter"

        def __init__(self, env: Any, render_mode: str | None = None) -> None:
            self._adapt(env, render_mode, gym)

    return GymAdapter
