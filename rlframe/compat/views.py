"""A model and its data as the first mujoco-py showed them: read-only copies, written by assigning a field whole."""

import copy
from typing import Any

import mujoco
import numpy as np

from rlframe.compat.columns import Column
from rlframe.core.checks import Array
from rlframe.physics import state
from rlframe.physics.savers import element_count
from rlframe.physics.simulation import Simulation

OLD_NAMES = {"com_subtree": "subtree_com", "qM": "M"}


def frozen(values: Any) -> Array:
    """A read-only copy, with one dimension turned into a column."""
    array = np.array(values)
    array = array[:, None].view(Column).copy() if array.ndim == 1 else array
    array.flags.writeable = False
    return array


class StructView:
    """A part of a simulation, such as `model.opt`, as the first mujoco-py showed it. The env makes these.

    Reading an array gives a read-only copy, and one of one dimension comes as a `Column`. To write a field, assign it
    whole.

    Args:
        sim: The env's simulation.
        *path: The names of the attributes that lead from there to the part, such as `"model", "opt"`.
    """

    _sim: Simulation
    _path: tuple[str, ...]

    def __init__(self, sim: Simulation, *path: str) -> None:
        vars(self).update(_sim=sim, _path=path)

    @property
    def raw(self) -> Any:
        """Today's object, for the functions of the `mujoco` package."""
        target = self._sim
        for name in self._path:
            target = getattr(target, name)
        return target

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        value = getattr(self.raw, OLD_NAMES.get(name, name))
        if isinstance(value, np.ndarray):
            return frozen(value)
        return StructView(self._sim, *self._path, name) if name in ("opt", "stat") else value

    def __setattr__(self, name: str, value: Any) -> None:
        name = OLD_NAMES.get(name, name)
        field, given = getattr(self.raw, name), np.asarray(value)
        if given.size != np.size(field):
            raise ValueError(f"{name} has {np.size(field)} values, got {given.size} in shape {given.shape}")
        if isinstance(field, np.ndarray):
            field[...] = given.reshape(field.shape)
        else:
            setattr(self.raw, name, given.item())


class DataView(StructView):
    """What `env.model.data` gives: the fields of today's `MjData`, and `com_subtree` and `qM` by their old names.

    Args:
        sim: The env's simulation.
        *path: The name `"data"`.
    """

    @property
    def contact(self) -> list[Any]:
        """A list with a copy of each present contact."""
        return [copy.copy(contact) for contact in self.raw.contact]

    @property
    def obj(self) -> "DataView":
        """This view itself, for old code that reads `data.obj.ncon` and the like."""
        return self


class ModelView(StructView):
    """What `env.model` gives: the fields of today's `MjModel`, and lists of names such as `body_names`.

    Args:
        sim: The env's simulation.
        *path: The name `"model"`.
    """

    @property
    def data(self) -> DataView:
        """The simulation's state, as a `DataView`."""
        return DataView(self._sim, "data")

    @property
    def body_comvels(self) -> Array:
        """The velocity of the centre of mass of each body's subtree."""
        mujoco.mj_subtreeVel(self._sim.model, self._sim.data)
        return frozen(self._sim.data.subtree_linvel)

    def forward(self) -> None:
        """Compute the derived fields, such as `xpos`, from the present state. No time passes."""
        state.refresh(self._sim.model, self._sim.data)

    def step(self) -> None:
        """Advance the physics by one of the model's time steps."""
        mujoco.mj_step(self._sim.model, self._sim.data)

    def _compute_subtree(self) -> Array:
        return self.body_comvels

    def __getattr__(self, name: str) -> Any:
        kind = name.removesuffix("_names")
        if kind == name or name.startswith("_"):
            return super().__getattr__(name)
        model = self.raw
        return [getattr(model, kind)(index).name for index in range(element_count(model, kind))]
