"""Our envs as those of gym 0.26."""

from typing import TYPE_CHECKING

from rlframe.env.base import Env

if TYPE_CHECKING:
    from rlframe.adapters.gym_adapter import GymAdapter


def to_gym(env: Env, render_mode: str | None = None) -> "GymAdapter":
    """Adapt an env for code that expects one of gym 0.26. It needs the `gym` extra.

    Args:
        env: One rlframe env, bare or in wrappers. For a batch, see `to_gymnasium`.
        render_mode: `"rgb_array"` makes `render` return an image, `"rgb_array_list"` makes it return the images since
            the last reset or call, and `"human"` shows each step in a window. None draws nothing.

    Returns:
        A `gym.Env`, whose `step` returns five values. It pickles exactly.
    """
    if not isinstance(env, Env) or env.nenvs is not None:
        raise TypeError(f"env must be one rlframe env (for a batch, see to_gymnasium), got {env!r}")
    return adapter_class()(env, render_mode)


def adapter_class() -> type:
    """Imported on first use, because gym is optional."""
    from rlframe.adapters.gym_adapter import GymAdapter

    return GymAdapter
