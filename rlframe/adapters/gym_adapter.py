"""The class behind `to_gym`. It has a file to itself because gym is optional."""

from typing import Any

from rlframe.adapters import five_values
from rlframe.core.extras import require
from rlframe.env.base import Env
from rlframe.serializable import names

gym: Any = require("gym", "gym")


class GymAdapter(five_values.FiveValueEnv, gym.Env):
    """An rlframe env as one of gym 0.26. `to_gym` makes it.

    Args:
        env: The rlframe env. Its `horizon` truncates episodes. The adapter keeps it in its attribute `env`.
        render_mode: `"rgb_array"` makes `render` return an image, `"rgb_array_list"` makes it return the images since
            the last reset or call, and `"human"` shows each step in a window. None draws nothing.
    """

    state_version = 2
    migrate_state = staticmethod(five_values.migrate_state)

    def __init__(self, env: Env, render_mode: str | None = None) -> None:
        self._adapt(env, render_mode, gym)


names.publish("rlframe", [GymAdapter])
