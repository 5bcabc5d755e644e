"""Compiling a model, and saving it as its source plus the fields that differ from what the source gives.

A binary MjModel would be larger, and would not load in MuJoCo's next release.
"""

import contextlib
import copy
import ctypes
import functools
import operator
import re
import threading
import warnings
from collections.abc import Iterator
from typing import Any

import mujoco
import numpy as np

from rlframe.physics.mjcf import ModelSource

_STRUCTS = ("opt", "stat", "vis.global_", "vis.headlight", "vis.map", "vis.quality", "vis.rgba", "vis.scale")
_CALLBACKS = [
    (getattr(mujoco, name), getattr(mujoco, name.replace("get_", "set_")))
    for name in dir(mujoco)
    if name.startswith("get_mjcb_")
]
_callbacks_lock = threading.RLock()


@contextlib.contextmanager
def callbacks_suspended() -> Iterator[None]:
    """Take the user's Python `mjcb_*` callbacks out for the block. MuJoCo has one set, so other threads lack them too.

    Compiling a model or making an MjData runs the engine on structs that have no Python object yet, and calling a
    Python callback with those fails. Callbacks written in C stay.
    """
    with _callbacks_lock, contextlib.ExitStack() as stack:
        for installed, install in _CALLBACKS:
            callback = installed()
            if callback is not None and not isinstance(callback, ctypes._CFuncPtr):  # type: ignore[attr-defined]
                stack.callback(install, callback)
                install(None)
        yield


def make_data(model: mujoco.MjModel) -> mujoco.MjData:
    """`mujoco.MjData(model)`, which also works while a Python callback is installed."""
    with callbacks_suspended():
        return mujoco.MjData(model)


def empty_model() -> mujoco.MjModel:
    """A model of nothing, from which to learn the names of fields."""
    with callbacks_suspended():
        return mujoco.MjModel.from_xml_string("<mujoco/>")


def compile_model(source: ModelSource) -> Any:
    """A model of the caller's own."""
    return copy.copy(pristine(source))


@functools.lru_cache(maxsize=16)
def pristine(source: ModelSource) -> Any:
    """The model as its source gives it. It is shared: do not change it."""
    _keep_log_out_of_working_folder()
    try:
        with callbacks_suspended():
            return mujoco.MjModel.from_xml_string(source.xml, dict(source.files))
    except ValueError as error:
        reason = re.sub(r"\b[0-9a-f]{8}-", "", " ".join(str(error).split()))
        raise ValueError(f"MuJoCo cannot load {source.name}: {reason}") from None


@functools.cache
def _keep_log_out_of_working_folder() -> None:
    config = mujoco.MjLogConfig.get()
    if config.logfile == "MUJOCO_LOG.TXT":  # Warnings still go to the console.
        config.logto_file = False
        config.set()


def custom_numeric(model: Any, name: str) -> np.ndarray | None:
    index = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_NUMERIC, name)
    return None if index < 0 else model.numeric(index).data.copy()


@functools.cache
def field_names() -> tuple[str, ...]:
    """Every field of a model that can be edited, with dots for those in `opt`, `stat` and `vis`."""
    model = empty_model()
    names = [name for name in dir(model) if isinstance(getattr(model, name), np.ndarray) or name.startswith("flg_")]
    for struct in _STRUCTS:
        owner = operator.attrgetter(struct)(model)
        names += [f"{struct}.{name}" for name in dir(owner) if name[0] != "_" and not callable(getattr(owner, name))]
    return tuple(name for name in names if name[0] != "_")


def binary(model: Any) -> bytes:
    """All of a model, for quick comparison."""
    buffer = np.zeros(mujoco.mj_sizeModel(model), np.uint8)
    mujoco.mj_saveModel(model, None, buffer)
    return buffer.tobytes()


def find_edits(model: Any, original: Any) -> dict[str, Any]:
    """The fields in which `model` differs from `original`. Raises ValueError if they differ in structure."""
    if binary(model) == binary(original):
        return {}
    edits = {}
    if model.names != original.names:
        raise ValueError("its elements have other names")
    for name in field_names():
        now, before = (np.asarray(operator.attrgetter(name)(each)) for each in (model, original))
        if now.shape != before.shape:
            raise ValueError(f"its {name} has another shape")
        if now.tobytes() != before.tobytes():
            edits[name] = now.copy() if now.ndim else now.item()
    return edits


def apply_edits(model: Any, edits: dict[str, Any]) -> None:
    for name, value in edits.items():
        struct, _, field = name.rpartition(".")
        try:
            owner = operator.attrgetter(struct)(model) if struct else model
            if isinstance(value, np.ndarray):
                getattr(owner, field)[: len(value)] = value  # A batch's model may have more sensors.
            else:
                setattr(owner, field, value)
        except (AttributeError, ValueError, TypeError):
            warnings.warn(f"The saved edit of model.{name} does not fit this MuJoCo, and is left out.", stacklevel=2)
