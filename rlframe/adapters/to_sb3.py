"""Our batches as vector envs of Stable-Baselines3."""

from typing import Any

from rlframe.env.base import Env


def to_sb3(batch: Env, render_mode: str | None = None) -> Any:
    """A `VecEnv` of `batch`, which is an EnvBatcher or a wrapper around one, and gets its `auto_reset` turned on.

    `render_mode` is None, "rgb_array" or "human". See docs/trainers.md.
    """
    if not isinstance(batch, Env) or batch.nenvs is None:
        raise TypeError(
            f"batch must be an EnvBatcher or a wrapper around one (for one env, see to_gymnasium), got {batch!r}"
        )
    if render_mode not in (None, "rgb_array", "human"):
        raise ValueError(f'render_mode must be None, "rgb_array" or "human", got {render_mode!r}')
    return adapter_class()(batch, render_mode)


def adapter_class() -> type:
    """Imported on first use, because Stable-Baselines3 is optional."""
    from rlframe.adapters.sb3_adapter import SB3Adapter

    return SB3Adapter
