"""What hooks see in a native batch: the fields of `data` and `model`, with one row for each member that takes part."""

import functools
from typing import Any, Protocol

import mujoco
import numpy as np
from mujoco import batch

from rlframe.core.checks import Array
from rlframe.physics import savers
from rlframe.physics.protocol import NotNative
from rlframe.physics.simulation import Simulation
from rlframe.physics.state import ROW_FIELDS

_ELEMENTS = ("body", "joint", "jnt", "geom", "site", "camera", "cam", "tendon", "actuator", "sensor", "light")
_MODEL_ELEMENTS = (*_ELEMENTS, "equality", "eq", "pair", "material", "mat", "numeric", "hfield", "mesh")
_INTEGRATOR_SCRATCH = ("qH", "qDeriv", "qLU")  # Left over from the last substep, which a batch does not reproduce.


class Source(Protocol):
    """Where the rows come from."""

    sim: Simulation
    places: dict[tuple[int, int], tuple[str, int] | None]  # A cache of where named elements lie in their fields.

    def data_field(self, name: str) -> Array:
        """A field of `data`, with a row for every member."""

    def model_field(self, name: str) -> Array | None:
        """A field of the model likewise, or None if all members share it."""


class _Fields:
    """Fields are fetched on first use. Those that may be written are copies, which `written` lists."""

    _physics: Source
    _ids: Array | None
    written: dict[str, Array] | None

    def __init__(self, physics: Source, ids: Array | None, *, writable: bool = False) -> None:
        vars(self).update(_physics=physics, _ids=ids, written={} if writable else None)

    def _selected(self, name: str, rows: Array, *, may_be_written: bool) -> Array:
        if self.written is not None and may_be_written:
            rows = self.written[name] = rows.copy() if self._ids is None else rows[self._ids]
        else:
            rows = rows.view() if self._ids is None else rows[self._ids]
            rows.setflags(write=False)
        vars(self)[name] = rows
        return rows

    def __setattr__(self, name: str, value: Any) -> None:
        if not isinstance(rows := getattr(self, name), np.ndarray) or not rows.flags.writeable:
            raise NotNative(f"a hook assigns {name}, and in a batch only before_physics may write the state")
        rows[...] = value


class DataRows(_Fields):
    """`data`."""

    def __getattr__(self, name: str) -> Any:
        if name in batch.DATA_FIELDS and not name.startswith(_INTEGRATOR_SCRATCH):
            rows = self._physics.data_field(name)
            if name == "eq_active":
                rows = rows.astype(bool)
            elif rows.ndim == 1 and rows.dtype.kind == "i":  # A count such as `ncon`, which one env has as an int.
                return rows.astype(int) if self._ids is None else rows[self._ids].astype(int)
            return self._selected(name, rows, may_be_written=name in ROW_FIELDS)
        if name in _ELEMENTS:
            return functools.partial(_Element, self, self._physics.sim.data, name)
        if name[0] != "_" and hasattr(mujoco.MjData, name):
            raise NotNative(f"a hook reads data.{name}, which a batch lacks. Use another field or a sensor")
        raise AttributeError(f"data has no field {name!r}")


class ModelRows(_Fields):
    """`self.model`, where members differ in it. Fields that all share are the model's own, without the leading axis."""

    def __getattr__(self, name: str) -> Any:
        physics = self._physics
        if (rows := physics.model_field(name)) is not None:
            return self._selected(name, rows, may_be_written=rows.flags.writeable)
        if name == "opt":
            return _Options(self, physics.sim.model.opt)
        if name in _MODEL_ELEMENTS:
            return functools.partial(_Element, self, physics.sim.model, name)
        return getattr(physics.sim.model, name)


class _Options:
    """`self.model.opt`."""

    _model: ModelRows
    _shared: mujoco.MjOption

    def __init__(self, model: ModelRows, shared: mujoco.MjOption) -> None:
        vars(self).update(_model=model, _shared=shared)

    def __getattr__(self, name: str) -> Any:
        varies = self._model._physics.model_field(f"opt.{name}") is not None
        return getattr(self._model, f"opt.{name}") if varies else getattr(self._shared, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if self._model._physics.model_field(f"opt.{name}") is None:
            raise NotNative(f"a hook changes model.opt.{name}. List it in per_member_model")
        setattr(self._model, f"opt.{name}", value)


class _Element:
    """`data.body("torso")` and its like: slices of the fields, at the places that they have in one simulation."""

    _fields: _Fields
    _owner: mujoco.MjModel | mujoco.MjData
    _single: object

    def __init__(self, fields: _Fields, owner: mujoco.MjModel | mujoco.MjData, kind: str, key: int | str) -> None:
        vars(self).update(_fields=fields, _owner=owner, _single=getattr(owner, kind)(key))

    def __getattr__(self, name: str) -> Any:
        part = getattr(self._single, name)
        if not isinstance(part, np.ndarray):
            return part
        places = self._fields._physics.places
        if (key := (part.ctypes.data, part.size)) not in places:
            places[key] = savers.locate(self._owner, part)
        if (place := places[key]) is None:
            raise NotNative(f"a hook reads an element's {name}, which a batch lacks. Use a whole field")
        field, start = place[0], place[1] // part.itemsize
        rows = getattr(self._fields, field)
        if rows is getattr(self._owner, field):
            return part
        return rows.reshape(len(rows), -1)[:, start : start + part.size].reshape(len(rows), *part.shape)

    def __setattr__(self, name: str, value: Any) -> None:
        getattr(self, name)[...] = value
