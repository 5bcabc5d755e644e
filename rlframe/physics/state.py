"""Saving an MjData by the names of its fields."""

import contextlib
import copy
import functools
import pickle
import warnings
import zlib
from typing import Any

import mujoco
import numpy as np
from mujoco import batch

from rlframe.physics import internals, models, snapshots
from rlframe.physics.callbacks import callbacks_suspended

# mjSTATE_INTEGRATION. qpos and qvel are not enough: the warm start alone changes the solver's last digits.
STATE_FIELDS = (
    *("qpos", "qvel", "act", "history", "qacc_warmstart", "ctrl", "qfrc_applied", "xfrc_applied", "eq_active"),
    *("mocap_pos", "mocap_quat", "userdata", "plugin_state", "plastic"),
)
ROW_FIELDS = ("time", *STATE_FIELDS)
_WORKSPACE = ("solver_", "qH", "qDeriv", "qLU", "plugin")  # Written before they are read, or pointers.
_CONTACT_FIELDS = (
    *("dist", "pos", "frame", "includemargin", "friction", "solref", "solreffriction", "solimp", "mu", "dim"),
    *("geom", "geom1", "geom2", "flex", "elem", "vert", "exclude", "efc_address"),
)
_CONSTRAINT_FIELDS = ("efc_type", "efc_id", "efc_state", "efc_pos", "efc_force", "ne", "nf", "nl")
_ROW_ARRAYS = [name for name in dir(mujoco.MjData) if name.startswith("efc_")]
_CONTACT_ARRAYS = [name for name in dir(mujoco.MjContact) if name[0] != "_"]
_SLEEP_FIELDS = ("tree_asleep", "tree_awake", "body_awake", "body_awake_ind", "parent_awake_ind", "dof_awake_ind")


def refresh(model: mujoco.MjModel, data: mujoco.MjData) -> None:
    """Bring all derived fields up to date with the state. The state stays as it is."""
    mujoco.mj_forward(model, data)
    mujoco.mj_rnePostConstraint(model, data)
    mujoco.mj_subtreeVel(model, data)


@functools.cache
def derived_fields() -> tuple[str, ...]:
    data = models.make_data(snapshots.empty_model())
    names = sorted(batch.DATA_FIELDS.difference(STATE_FIELDS))
    return tuple(
        name for name in names if isinstance(getattr(data, name), np.ndarray) and not name.startswith(_WORKSPACE)
    )


def capture(model: mujoco.MjModel, data: mujoco.MjData) -> dict[str, Any]:
    """The integration state, and the derived fields that differ from what loading it would give.

    Those differ after a bare `mj_step`, which leaves them describing the state before the step.
    Python callbacks are called neither here nor on loading, since they may count, integrate or draw random numbers.
    """
    state = {name: value.copy() for name in STATE_FIELDS if any((value := getattr(data, name)).tobytes())}
    saved: dict[str, Any] = {"time": data.time, "state": state, "without_callbacks": True}
    if model.opt.enableflags & int(mujoco.mjtEnableBit.mjENBL_SLEEP) or data.ntree_awake < model.ntree:
        saved["sleep"] = {name: getattr(data, name).copy() for name in _SLEEP_FIELDS}
    loaded = models.scratch_data(model)
    restore(model, loaded, saved)
    fields = {name: getattr(data, name) for name in derived_fields()}
    if data.nefc == loaded.nefc:
        fields["efc_force"] = data.efc_force  # What mj_contactForce reads. A callback's forces change it.
    if stale := {name: value for name, value in fields.items() if value.tobytes() != getattr(loaded, name).tobytes()}:
        saved["stale"] = zlib.compress(pickle.dumps(stale, protocol=4), level=1)  # They repeat each other a lot.
    if data.nefc != loaded.nefc or data.contact.pos.tobytes() != loaded.contact.pos.tobytes():
        saved["contacts"] = {name: getattr(data.contact, name).copy() for name in _CONTACT_FIELDS}
        saved["constraints"] = {name: copy.copy(getattr(data, name)) for name in _CONSTRAINT_FIELDS}
    return saved


def restore(model: mujoco.MjModel, data: mujoco.MjData, saved: dict[str, Any]) -> None:
    """Make `data` what it was when `capture` gave `saved`."""
    stale = pickle.loads(zlib.decompress(saved["stale"])) if "stale" in saved else {}
    with callbacks_suspended() if saved.get("without_callbacks") else contextlib.nullcontext():
        mujoco.mj_resetData(model, data)
        _write_state(data, saved)
        refresh(model, data)
        # MuJoCo skips sleeping trees, so their fields are computed above, before they are put to sleep.
        if "sleep" in saved:
            _write_fields(data, saved["sleep"])
            _count_awake(model, data)
            refresh(model, data)
    _write_state(data, saved)  # A user's control callback may have written to it.
    _write_fields(data, stale)
    if not stale.keys().isdisjoint(_SLEEP_FIELDS):
        _count_awake(model, data)
    if "contacts" in saved:
        _write_contacts(data, saved["contacts"], saved.get("constraints", {}))


def write_row(data: mujoco.MjData, row: dict[str, np.ndarray]) -> None:
    """Set the integration state. A field that `row` lacks is zero."""
    _write_state(data, {"time": row.get("time", 0.0), "state": {name: row[name] for name in row if name != "time"}})


def _write_fields(data: mujoco.MjData, fields: dict[str, np.ndarray]) -> None:
    for name, value in fields.items():
        if np.shape(getattr(data, name, 0)) == value.shape:  # After an upgrade, the recomputed field serves.
            getattr(data, name)[...] = value


def _count_awake(model: mujoco.MjModel, data: mujoco.MjData) -> None:
    """Set the lengths of MuJoCo's lists of what is awake. It counts again only when a tree wakes or falls asleep."""
    not_asleep = data.body_awake != int(mujoco.mjtSleepState.mjS_ASLEEP)
    data.ntree_awake = np.count_nonzero(data.tree_awake)
    data.nbody_awake = np.count_nonzero(not_asleep)
    data.nparent_awake = np.count_nonzero(not_asleep[model.body_parentid[1:]])
    data.nv_awake = np.count_nonzero(not_asleep[model.dof_bodyid])


def _write_state(data: mujoco.MjData, saved: dict[str, Any]) -> None:
    data.time = saved["time"]
    for name in {*STATE_FIELDS, *saved["state"]}:
        try:
            getattr(data, name)[...] = saved["state"].get(name, 0)
        except (AttributeError, ValueError):
            if name in saved["state"]:
                warnings.warn(f"The saved data.{name} does not fit this MuJoCo, and is left out.", stacklevel=2)


def _write_contacts(data: mujoco.MjData, contacts: dict[str, np.ndarray], constraints: dict[str, np.ndarray]) -> None:
    """Put in the contacts, and the constraint rows as far as `mj_contactForce` and `mj_rnePostConstraint` read them."""
    internals.resize_constraints(data, len(contacts["dist"]), len(constraints.get("efc_force", ())))
    for owner, names in ((data, _ROW_ARRAYS), (data.contact, _CONTACT_ARRAYS)):
        for name in names:
            if (field := getattr(owner, name)) is not None and field.size:
                field.fill(0)
    if data.ncon:
        data.contact.efc_address[:] = -1  # Releases up to 1.1.0 saved no rows.
        _write_fields(data.contact, contacts)
    for name, value in constraints.items():
        if np.ndim(value):
            getattr(data, name)[...] = value
        else:
            setattr(data, name, value)
