"""Our envs as those of gym 0.26."""

from typing import Any

from rlframe.env.base import Env


def to_gym(env: Env, render_mode: str | None = None) -> Any:
    """A `gym.Env`, with gym 0.26's five-value step."""
    if not isinstance(env, Env) or env.nenvs is not None:
        raise TypeError(f"env must be one rlframe env (for a batch, see to_gymnasium), got {env!r}")
    return adapter_class()(env, render_mode)


def adapter_class() -> type:
    """Imported on first use, because gym is optional."""
    from rlframe.adapters.gym_adapter import GymAdapter

    return GymAdapter
