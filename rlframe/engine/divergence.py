"""What happens to an episode whose physics has diverged, on one env and in a batch."""

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rlframe.core import trees
from rlframe.core.checks import Array
from rlframe.env.base import Step
from rlframe.physics.protocol import Divergence, is_sane

BIG = 1e6  # The bound of observations.


def safe_start(divergence: Divergence, init_qpos: ArrayLike, init_qvel: ArrayLike) -> list[Array]:
    """The `qpos` and `qvel` to go on from: those before the step, or if they were bad too the initial ones."""
    _, qpos, qvel = divergence
    sane = np.reshape(list(map(is_sane, np.atleast_2d(qpos), np.atleast_2d(qvel))), (*qpos.shape[:-1], 1))
    return [
        np.where(sane, rows, np.reshape(initial, (-1, rows.shape[-1]))).reshape(rows.shape)
        for rows, initial in ((qpos, init_qpos), (qvel, init_qvel))
    ]


def ended(result: tuple[Any, Any, Any, dict[str, Any]], diverged: Any, terms: Collection[str] = ()) -> Step:
    """A step's `result` for members that have `diverged`: done, with no reward, and finite throughout."""
    observation, reward, done, info = result

    def replaced(value: Any, new: Any) -> Any:
        return new if diverged is True else np.where(diverged.reshape(-1, *[1] * (value.ndim - 1)), new, value)

    def finite(value: Any, limit: float = np.inf) -> Any:
        if not isinstance(value, float | np.floating | np.ndarray | list) or np.asarray(value).dtype.kind != "f":
            return value
        return replaced(value, np.clip(np.nan_to_num(value), -limit, limit))

    info = {name: replaced(v, 0.0) if name in terms else trees.map_leaves(finite, v) for name, v in info.items()}
    observation = trees.map_leaves(lambda leaf: finite(leaf, BIG), observation)
    return Step(observation, replaced(reward, 0.0), replaced(done, True), info, diverged=diverged)
