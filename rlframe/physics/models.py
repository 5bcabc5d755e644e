"""Compiling a model, and saving it as its source plus the fields that differ from what the source gives.

A binary MjModel would be larger, and would not load in MuJoCo's next release.
"""

import contextlib
import contextvars
import copy
import functools
import operator
import re
import threading
import warnings
from collections.abc import Collection, Iterator
from typing import TypeAlias

import mujoco
import numpy as np

from rlframe.physics import snapshots
from rlframe.physics.callbacks import callbacks_suspended
from rlframe.physics.internals import CONSTANT_INPUTS, CONSTANT_OUTPUTS
from rlframe.physics.mjcf import ModelSource
from rlframe.physics.snapshots import ModelSnapshot, set_field
from rlframe.physics.snapshots import field_names as field_names

Edits: TypeAlias = dict[str, np.ndarray | float]
"""Values for some of a model's `field_names`."""

PURE_CONSTANTS = CONSTANT_OUTPUTS - CONSTANT_INPUTS
"""The fields that `mj_setConst` writes and does not read."""

_spares = contextvars.ContextVar[dict[ModelSource, mujoco.MjModel] | None]("spares", default=None)
_scratch = threading.local()


def make_data(model: mujoco.MjModel) -> mujoco.MjData:
    """`mujoco.MjData(model)`, which also works while a Python callback is installed."""
    with callbacks_suspended():
        return mujoco.MjData(model)


def scratch_data(model: mujoco.MjModel) -> mujoco.MjData:
    """A spare MjData that fits `model`, for use until this thread's next call. Making one takes half a millisecond."""
    fields = snapshots.fields_of(model)
    if model.nplugin or getattr(_scratch, "fields", None) is not fields:
        _scratch.fields, _scratch.data = fields, make_data(model)
    return _scratch.data


def compile_model(source: ModelSource) -> mujoco.MjModel:
    """A model of the caller's own."""
    spare = (_spares.get() or {}).pop(source, None)
    if spare is None:
        return copy.copy(pristine(source))
    pristine_snapshot(source).restore(spare)
    return spare


@contextlib.contextmanager
def recycling() -> Iterator[dict[ModelSource, mujoco.MjModel]]:
    """In the block, `compile_model` takes over a model that has been put into the dict, under its source.

    That spares copying the assets. The caller must find out for itself whether anything has edited those.
    """
    spares: dict[ModelSource, mujoco.MjModel] = {}
    token = _spares.set(spares)
    try:
        yield spares
    finally:
        _spares.reset(token)


@functools.lru_cache(maxsize=16)
def pristine_snapshot(source: ModelSource) -> ModelSnapshot:
    """That of the model as its source gives it."""
    return ModelSnapshot(pristine(source))


@functools.lru_cache(maxsize=16)
def pristine(source: ModelSource) -> mujoco.MjModel:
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


@contextlib.contextmanager
def without_console_log() -> Iterator[None]:
    """In the block, MuJoCo prints no warning, such as that of a deprecated attribute in Gymnasium's half-cheetah."""
    _keep_log_out_of_working_folder()
    before, quiet = mujoco.MjLogConfig.get(), mujoco.MjLogConfig.get()
    quiet.logto_console = False
    quiet.set()
    try:
        yield
    finally:
        before.set()


def custom_numeric(model: mujoco.MjModel, name: str) -> np.ndarray | None:
    index = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_NUMERIC, name)
    return None if index < 0 else model.numeric(index).data.copy()


def edits_of(model: mujoco.MjModel, source: ModelSource) -> Edits:
    """The fields in which `model` differs from what `source` gives. Raises ValueError if they differ in structure."""
    return find_edits(model, pristine(source), pristine_snapshot(source))


def find_edits(model: mujoco.MjModel, original: mujoco.MjModel, snapshot: ModelSnapshot | None = None) -> Edits:
    """The same for any `original`. Its `snapshot` saves time."""
    if model.names != original.names:
        raise ValueError("its elements have other names")
    changed = (snapshot or ModelSnapshot(original)).changed(model)
    if changed == ["structure"]:  # Some sizes, such as that of the files' names, belong to no field.
        changed = [name for name in field_names() if _differs(name, model, original)]
    return {name: copy.copy(operator.attrgetter(name)(model)) for name in changed}


def _differs(name: str, model: mujoco.MjModel, original: mujoco.MjModel) -> bool:
    now, before = (np.asarray(operator.attrgetter(name)(each)) for each in (model, original))
    if now.shape != before.shape:
        raise ValueError(f"its {name} has another shape")
    return now.tobytes() != before.tobytes()


def apply_edits(model: mujoco.MjModel, edits: Edits) -> None:
    for name, value in edits.items():
        try:
            set_field(model, name, value)
        except (AttributeError, ValueError, TypeError):
            warnings.warn(f"The saved edit of model.{name} does not fit this MuJoCo, and is left out.", stacklevel=2)


def constant_inputs(fields: Collection[str]) -> tuple[str, ...]:
    """Those of `fields` from which `mj_setConst` derives others."""
    return tuple(name for name in fields if name in CONSTANT_INPUTS or name.startswith("opt."))


def following_from(fields: Collection[str]) -> set[str]:
    """`fields`, and all that changes with them."""
    inputs = constant_inputs(fields)
    # Some fields are written as well as read. They count only where a field of the same elements varies, so that a
    # user's own edit of geom_size is still noticed. Equalities follow the poses of bodies.
    kinds = (
        *(name.partition("_")[0] for name in inputs),
        *(["eq"] if {"body_pos", "body_quat", "qpos0"} & {*inputs} else []),
    )
    rewritten = [name for name in CONSTANT_OUTPUTS if name.startswith(kinds) and name != "geom_size"]
    statistics = [name for name in field_names() if name.startswith("stat.")]
    return {*fields, *rewritten, *PURE_CONSTANTS, *statistics} if inputs else set(fields)


def keyframe_fields(model: mujoco.MjModel, key: int) -> dict[str, np.ndarray]:
    """What a keyframe sets in `data`, besides the time, positions and velocities."""
    mocap = {"mocap_pos": model.key_mpos[key].reshape(-1, 3), "mocap_quat": model.key_mquat[key].reshape(-1, 4)}
    return {"ctrl": model.key_ctrl[key], "act": model.key_act[key], **mocap}
