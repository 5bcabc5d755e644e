"""Checking the arguments of `cast_rays` and `jacobian`."""

import numbers
from collections.abc import Iterable

import mujoco
import numpy as np
from numpy.typing import ArrayLike

from rlframe.core.checks import Array


def vectors(name: str, values: ArrayLike) -> Array:
    """`values` as floats, with x, y and z in the last axis."""
    array = np.asarray(values, np.float64)
    if array.shape[-1:] != (3,):
        raise ValueError(f"{name} must have x, y and z in the last axis, got shape {array.shape}")
    return array


def broadcast(origins: ArrayLike, directions: ArrayLike) -> tuple[Array, ...]:
    """Both, in one shape."""
    starts, ways = vectors("origins", origins), vectors("directions", directions)
    if (np.vecdot(ways, ways) < mujoco.mjMINVAL).any():  # MuJoCo would stop with an error of its own.
        raise ValueError("directions must not be zero")
    try:
        return tuple(np.broadcast_arrays(starts, ways))
    except ValueError:
        raise ValueError(
            f"origins and directions must broadcast, got shapes {starts.shape} and {ways.shape}. "
            "For many rays from one point, give it an axis: origin[..., None, :]"
        ) from None


def group_flags(groups: int | Iterable[int] | None) -> Array | None:
    """MuJoCo's flag for each geom group, from the numbers of those that count."""
    if groups is None:
        return None
    listed = list(groups) if isinstance(groups, Iterable) else [groups]
    are_numbers = all(isinstance(group, numbers.Integral) and not isinstance(group, bool) for group in listed)
    if not (are_numbers and len(set(listed)) == len(listed) and all(0 <= group < mujoco.mjNGROUP for group in listed)):
        raise ValueError(f"groups must list distinct geom groups from 0 to {mujoco.mjNGROUP - 1}, got {groups!r}")
    flags = np.zeros(mujoco.mjNGROUP, np.uint8)
    flags[listed] = 1
    return flags


def body_index(model: mujoco.MjModel, name: str, body: str | int) -> int:
    """The number of a body that is given by its name or its number."""
    index = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_BODY, body) if isinstance(body, str) else body
    if isinstance(index, bool) or not (isinstance(index, int | np.integer) and 0 <= index < model.nbody):
        named = [found for each in range(model.nbody) if (found := model.body(each).name)]
        raise ValueError(f"{name} must be a body's number below {model.nbody}, or one of {named}, got {body!r}")
    return int(index)
