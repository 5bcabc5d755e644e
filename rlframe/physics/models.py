"""Compiling a model, and saving it as its source plus the fields that differ from what the source gives.

A binary MjModel would be larger, and would not load in MuJoCo's next release.
"""

import functools
import operator
import re
import threading
import warnings
from collections.abc import Collection
from typing import Any

import mujoco
import numpy as np

from rlframe.physics import layout
from rlframe.physics.callbacks import callbacks_suspended
from rlframe.physics.mjcf import ModelSource

_scratch = threading.local()


def make_data(model: mujoco.MjModel) -> mujoco.MjData:
    """`mujoco.MjData(model)`, which also works while a Python callback is installed."""
    with callbacks_suspended():
        return mujoco.MjData(model)


def scratch_data(model: mujoco.MjModel) -> mujoco.MjData:
    """A spare MjData that fits `model`, for use until this thread's next call. Making one takes half a millisecond."""
    if model.nplugin or getattr(_scratch, "layout", None) is not layout.spans(model):
        _scratch.layout, _scratch.data = layout.spans(model), make_data(model)
    return _scratch.data


def empty_model() -> mujoco.MjModel:
    """A model of nothing, from which to learn the names of fields."""
    with callbacks_suspended():
        return mujoco.MjModel.from_xml_string("<mujoco/>")


def compile_model(source: ModelSource) -> Any:
    """A model of the caller's own."""
    return layout.own_copy(pristine(source))


@functools.lru_cache(maxsize=16)
def pristine(source: ModelSource) -> Any:
    """The model as its source gives it. It is shared: do not change it."""
    _keep_log_out_of_working_folder()
    try:
        return source.compile()
    except ValueError as error:
        reason = re.sub(r"\b[0-9a-f]{8}[-/]", "", " ".join(str(error).split()))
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
    names += layout.struct_fields()
    return tuple(name for name in names if name[0] != "_")


def find_edits(model: Any, original: Any) -> dict[str, Any]:
    """The fields in which `model` differs from `original`. Raises ValueError if they differ in structure."""
    if layout.are_identical(model, original):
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
        try:
            set_field(model, name, value)
        except (AttributeError, ValueError, TypeError):
            warnings.warn(f"The saved edit of model.{name} does not fit this MuJoCo, and is left out.", stacklevel=2)


def set_field(model: mujoco.MjModel, name: str, value: Any) -> None:
    """Write one of the `field_names`."""
    struct, _, field = name.rpartition(".")
    owner = operator.attrgetter(struct)(model) if struct else model
    if np.ndim(value):
        getattr(owner, field)[: len(value)] = value  # A batch's model may have more sensors.
    else:
        setattr(owner, field, value)


def constant_inputs(fields: Collection[str]) -> tuple[str, ...]:
    """Those of `fields` from which `mj_setConst` derives others."""
    return tuple(name for name in fields if name in mujoco.MjModel._setconst_inputs or name.startswith("opt."))


def following_from(fields: Collection[str]) -> set[str]:
    """`fields`, and all that changes with them."""
    inputs = constant_inputs(fields)
    # Some fields are written as well as read. They count only where a field of the same elements varies, so that a
    # user's own edit of geom_size is still noticed. Equalities follow the poses of bodies.
    kinds = (
        *(name.partition("_")[0] for name in inputs),
        *(["eq"] if {"body_pos", "body_quat", "qpos0"} & {*inputs} else []),
    )
    rewritten = [name for name in mujoco.MjModel._setconst_outputs if name.startswith(kinds) and name != "geom_size"]
    return (
        {*fields, *rewritten, *pure_constants(), *(name for name in field_names() if name.startswith("stat."))}
        if inputs
        else set(fields)
    )


@functools.cache
def pure_constants() -> frozenset[str]:
    """The fields that `mj_setConst` writes and does not read."""
    return frozenset(mujoco.MjModel._setconst_outputs) - frozenset(mujoco.MjModel._setconst_inputs)


def keyframe_fields(model: mujoco.MjModel, key: int) -> dict[str, np.ndarray]:
    """What a keyframe sets in `data`, besides the time, positions and velocities."""
    mocap = {"mocap_pos": model.key_mpos[key].reshape(-1, 3), "mocap_quat": model.key_mquat[key].reshape(-1, 4)}
    return {"ctrl": model.key_ctrl[key], "act": model.key_act[key], **mocap}
