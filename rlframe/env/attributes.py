"""One rule for names: a name belongs to the outermost layer that has it.

The layers of an env are its wrappers, the env itself, and inside a `GymEnv` the other library's wrappers and env. A
name may be dotted, as `"model.opt.gravity"` is. Its first part then picks the layer.
"""

import difflib
import functools
from typing import Any

import numpy as np

from rlframe.core.checks import Array, warn

BATCH_SETTINGS = {
    "max_path_length": "max_path_length",
    "_max_episode_steps": "max_path_length",
    "auto_reset": "auto_reset",
}


def layers(env: object) -> list[Any]:
    """`env` and all the envs inside it, from the outermost to the innermost. A batch's members are not among them."""
    found = []
    while env is not None:
        found.append(env)
        env = getattr(env, "__dict__", {}).get("_wrapped_env")
    return found


def all_layers(env: object) -> list[Any]:
    """The `layers`, followed by those of another library that the innermost stands for."""
    stack = layers(env)
    return stack + stack[-1]._foreign_layers() if hasattr(type(stack[-1]), "_foreign_layers") else stack


def defines(layer: object, name: str) -> bool:
    """Whether `layer` or its class has `name`. What it only forwards does not count."""
    return name in getattr(layer, "__dict__", ()) or hasattr(type(layer), name)


def holder(env: object, name: str) -> Any:
    """The outermost layer of `env` that has the first part of `name`, or None."""
    if not isinstance(name, str):
        raise TypeError(f"name must be a string, got {name!r}")
    first, stack = name.partition(".")[0], all_layers(env)
    for layer in stack:
        if defines(layer, first):
            return layer
    # A `__getattr__` may supply it. The layers outside that one only forward it.
    return next((layer for layer in reversed(stack) if hasattr(layer, first)), None)


def get(env: object, name: str) -> Any:
    """The value of `name` in the layer that has it."""
    layer = holder(env, name)
    return functools.reduce(getattr, name.split("."), env if layer is None else layer)


def set(env: object, name: str, value: object) -> None:
    """Assign `name` in the layer that has it. If none has, a name without a dot becomes an attribute of `env`."""
    layer, stack = holder(env, name), layers(env)
    if layer is None or any(layer is each for each in stack):
        assign(env if layer is None else layer, name, value)
    else:
        stack[-1]._assign_foreign(layer, name, value)


def warn_if_misnamed(env: object, name: str) -> None:
    """For a `name` that no layer has, and that is about to be set: warn if it seems to be meant for another."""
    known = {each.lstrip("_"): each for layer in all_layers(env) for each in getattr(layer, "__dict__", ())}
    if name in BATCH_SETTINGS:
        cure = f"Assign batch.{BATCH_SETTINGS[name]}"
    elif close := difflib.get_close_matches(name.lstrip("_"), known, n=1, cutoff=0.9):
        cure = f"There is a {known[close[0]]}"
    else:
        return
    warn(f"No layer of this {type(env).__name__} has {name}, so setting it only makes a new attribute. {cure}.")


def assign(layer: object, name: str, value: object) -> None:
    """Assign `name`, which may be dotted, in this very `layer`. An array of MuJoCo's is written into."""
    *path, last = name.split(".")
    owner = functools.reduce(getattr, path, layer)
    present = getattr(owner, last) if path else None
    if isinstance(present, np.ndarray) and type(owner).__module__.partition(".")[0] in ("mujoco", "dm_control"):
        present[...] = fitted(name, value, present)
    else:
        setattr(owner, last, value)


def fitted(name: str, value: object, field: Array) -> Array:
    """`value` as an array that can be written into `field`: one of the same shape, or a single number."""
    try:
        given = np.asarray(getattr(value, "value", value) if hasattr(type(value), "__members__") else value)  # An enum.
    except ValueError:  # It is ragged.
        given = np.asarray(None)
    if given.dtype.kind not in "biuf" or (field.dtype.kind != "f" and (given != given.astype(field.dtype)).any()):
        raise ValueError(f"{name} must be numbers of type {field.dtype} and shape {field.shape}, got {value!r}")
    if given.shape not in ((), field.shape):
        raise ValueError(f"{name} must have shape {field.shape}, got {given.shape}")
    return given
