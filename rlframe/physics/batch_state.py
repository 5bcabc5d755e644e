"""The state of many simulations, as arrays with a row for each."""

import dataclasses
from collections.abc import Collection
from typing import Self

import mujoco
import numpy as np

from rlframe.core import trees
from rlframe.core.checks import Array
from rlframe.core.trees import Rows, Tree
from rlframe.physics import state
from rlframe.physics.protocol import Rules
from rlframe.physics.simulation import Simulation
from rlframe.physics.state import ROW_FIELDS


@dataclasses.dataclass
class PhysicsState:
    """All that simulations of one model have of their own. While they run, these arrays are MuJoCo's.

    Attributes:
        data: The integration state, by field. A field that is missing is zero.
        model: The model's fields in which the simulations differ.
        derived: The other fields of `data` that are in use, such as `xpos`. They are not saved, but computed again.
        substeps: Those of the step that has left a simulation's derived fields, or 0 if they follow from `data`.
        before: The integration state before that step.
        captured: None, or the whole `MjData` of a simulation whose derived fields follow from neither.
    """

    data: dict[str, Array]
    model: dict[str, Array]
    derived: dict[str, Array]
    substeps: Array
    before: dict[str, Array]
    captured: Array

    def __len__(self) -> int:
        return len(self.substeps)

    def take(self, rows: Rows) -> Self:
        """A copy of `rows`, which is an array of indices."""
        return type(self)(**trees.take(vars(self), rows))

    def put(self, rows: Rows, values: Self) -> None:
        """Write `values`, which has as many rows or one for all, into `rows`."""
        for part, target in vars(self).items():
            given: Tree = getattr(values, part)
            if isinstance(target, dict):
                for name, field in target.items():
                    field[rows] = given.get(name, 0)
            else:
                target[rows] = given

    def compact(self) -> dict[str, Tree]:
        """The constructor's arguments, without what is zero or can be computed again."""
        before = _without_zeros(self.before) if self.substeps.any() else {}
        return vars(self) | {"data": _without_zeros(self.data), "derived": {}, "before": before}

    def load_model(self, index: int, sim: Simulation, rules: Rules) -> None:
        """Give `sim` the model of simulation `index`."""
        sim.set_fields(trees.take(self.model, index))
        sim.update_constants(rules)

    def load_data(self, index: int, sim: Simulation, rules: Rules) -> None:
        """Give `sim`, which has the model of simulation `index`, its data too."""
        if (captured := self.captured[index]) is not None:
            state.restore(sim.model, sim.data, captured)
            return
        mujoco.mj_resetData(sim.model, sim.data)
        if substeps := int(self.substeps[index]):
            state.write_row(sim.data, trees.take(self.before, index))
            sim.advance(sim.data.ctrl, substeps, rules)
        state.write_row(sim.data, trees.take(self.data, index))
        if not substeps:
            sim.settle(rules)


def state_of(sim: Simulation, rules: Rules, derived: Collection[str] = ()) -> PhysicsState:
    """One row: a copy of the state of `sim`, with these `derived` fields."""
    row = {name: np.array(getattr(sim.data, name), float) for name in ROW_FIELDS}
    captured = None if sim.is_settled(rules, row) else state.capture(sim.model, sim.data)
    fields = row, sim.fields(rules.varying), {name: np.array(getattr(sim.data, name)) for name in derived}
    data, model, outputs = trees.take(fields, np.newaxis)
    return PhysicsState(data, model, outputs, np.zeros(1, int), {}, np.array([captured], object))


def _without_zeros(fields: dict[str, Array]) -> dict[str, Array]:
    return {name: rows.copy() for name, rows in fields.items() if rows.view(np.int64).any()}  # -0.0 is kept.
