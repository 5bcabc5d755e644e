"""Our batches as vector envs of Stable-Baselines3."""

from typing import TYPE_CHECKING

from rlframe.env.base import Env
from rlframe.env.protocols import Batch

if TYPE_CHECKING:
    from rlframe.adapters.sb3_adapter import SB3Adapter


def to_sb3(batch: Env | Batch, render_mode: str | None = None) -> "SB3Adapter":
    """Adapt a batch for Stable-Baselines3. It needs the `sb3` extra.

    Args:
        batch: An `EnvBatcher`, bare or in wrappers. Its `auto_reset` is turned on.
        render_mode: `"rgb_array"` lets `render` and `get_images` return images, and `"human"` shows one member in a
            window. None draws nothing.

    Returns:
        A `VecEnv` that behaves as a `DummyVecEnv`. For episode statistics, put it in a `VecMonitor`.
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
