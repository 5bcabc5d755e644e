"""Many simulations on `mujoco.batch`, computed only as far as the task's hooks read."""

import operator
import os
import weakref
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import mujoco
import numpy as np

from rlframe.core import trees
from rlframe.core.checks import Array
from rlframe.physics import internals, models, stages
from rlframe.physics.batch_state import PhysicsState
from rlframe.physics.callbacks import callbacks_suspended
from rlframe.physics.internals import unprofiled
from rlframe.physics.protocol import MAX_SANE, Controls, Divergence, Rules, is_sane
from rlframe.physics.rows import DataRows, ModelRows
from rlframe.physics.simulation import INSTABILITY_WARNINGS, Simulation
from rlframe.physics.stages import NONE, VELOCITY
from rlframe.physics.state import ROW_FIELDS

EVERYONE = slice(None)
Inputs: TypeAlias = tuple[dict[str, Array], dict[str, Array]]  # The fields of the state, and those of the model.

_running = weakref.WeakSet["Simulations"]()


class Simulations:
    """Steps the simulations of `sim`'s model whose `state` is given. `ids` are sorted indices, or None for all.

    `reads` names the derived fields that hooks have asked for. It grows as they ask for more.
    """

    batch: Any = None  # The `mujoco.batch.Batch`, from `start` to `stop`.
    unwritten: Inputs | None = None  # What the derived fields describe, if a running hook's writes have been taken in.
    _is_between = _is_current = False  # Whether it is between substeps, and then whether derived fields are current.
    _moving: Array | None = None  # The `ids` of that step.

    def __init__(self, sim: Simulation, rules: Rules, state: PhysicsState, reads: Iterable[str], threads: int) -> None:
        self.sim, self.rules, self.state, self.reads, self.threads = sim, rules, state, set(reads), threads
        self.places: dict[tuple[int, int], tuple[str, int] | None] = {}

    def start(self) -> None:
        """Start the threads, and move the state into their memory."""
        sim, state, self.batch = self.sim, self.state, None
        self._setup = stages.setup_for(sim, self.rules, self.reads)
        with callbacks_suspended():
            batch = stages.batch_for(sim, self._setup, len(state), self.threads)
            data = {name: batch.bind(name) for name in ROW_FIELDS}
        internals.never_free_in_a_fork(batch)
        self._blank, self._before = batch.state[0].copy(), np.zeros(batch.state.shape)
        lagging = () if self.rules.refreshes else ROW_FIELDS
        before = {name: _same_place(data[name], batch.state, self._before) for name in lagging}
        model = {name: batch.expand(name) for name in state.model}
        for old, new in ((state.data, data), (state.before, before), (state.model, model)):
            for name, field in new.items():
                field[...] = old.get(name, 0)
        state.data, state.before, state.model, state.derived = data, before, model, {}
        self._motion = batch.state[:, 1 : 1 + sim.model.nq + sim.model.nv]  # A row starts with time, qpos and qvel.
        self._warnings = batch.warning[:, INSTABILITY_WARNINGS]
        self._calm = MAX_SANE / (1 + self._motion.shape[1]), bytes(self._warnings.nbytes)
        self._all_rows = DataRows(self, None)
        self.batch = batch
        _running.add(self)
        self.update_constants(None)
        self._recompute()

    def stop(self) -> None:
        """End the threads. The state stays, and `start` goes on from it."""
        if self.batch is not None:
            vars(self.state).update(trees.map_leaves(np.copy, vars(self.state)), derived={})
            self.batch = self._motion = self._warnings = self._all_rows = self._before = None  # type: ignore[assignment]

    def data(self, ids: Array | None) -> Any:
        """What hooks read as `data`. It is good until those simulations next move."""
        if ids is not None:
            return DataRows(self, ids)
        vars(self._all_rows).pop("eq_active", None)  # Its other fields are views, which stay current.
        return self._all_rows

    def data_field(self, name: str) -> Array:
        """The field `name` of all simulations, which is kept up to date from now on."""
        if name in ROW_FIELDS:
            return self.state.data[name]
        if name not in self.state.derived:
            self._add_read(name)
        if self._is_between and not self._is_current:  # Most `substep` hooks read no such field, and so pay for none.
            with unprofiled:
                self.batch.forward(self._moving, self._setup.stage)
                self._finish(self._moving, stepped=True)
            self._is_current = True
        return self.state.derived[name]

    def _add_read(self, name: str) -> None:
        """Derive a further field. Nothing else changes, though a step or a hook may be under way."""
        warnings, present = self.batch.warning.copy(), self.inputs()
        if self.unwritten:
            self._put_inputs(self.unwritten)
        self.reads.add(name)
        setup = stages.setup_for(self.sim, self.rules, self.reads)
        if setup._replace(stage=NONE) == self._setup._replace(stage=NONE):
            self._setup = setup
            self._recompute()
        else:
            self.start()
        if self.unwritten:
            self._put_inputs(present)
        self.batch.warning[...], self._is_current = warnings, False

    def inputs(self) -> Inputs:
        """A copy of all that `before_physics` can write."""
        return trees.snapshot(self.state.data), trees.snapshot(self.state.model)

    def _put_inputs(self, inputs: Inputs) -> None:
        for fields, given in zip((self.state.data, self.state.model), inputs, strict=True):
            for name, rows in given.items():
                fields[name][...] = rows
        self.update_constants(None)

    def model_field(self, name: str) -> Array | None:
        """The field `name` of all simulations' models, or None if they share it. Derived constants are read-only."""
        if name in self.state.model:
            return self.state.model[name]
        if not (self.rules.constant_inputs and name in models.PURE_CONSTANTS):
            return None
        shared, rows = getattr(self.batch.model, name), self.batch.expanded(name)
        return np.broadcast_to(shared if rows is None else rows, (len(self.state), *shared.shape))

    def lent_model(self) -> "LentModel":
        """`sim`'s model, to stand for one simulation's after another."""
        names = internals.CONSTANT_OUTPUTS - self.state.model.keys() if self.rules.constant_inputs else ()
        constants = {name: rows for name in names if (rows := self.batch.expanded(name)) is not None}
        return LentModel(self.sim, self.state.model, constants)

    def update_constants(self, ids: Array | None) -> None:
        """Follow a change of `state.model`."""
        if self.rules.constant_inputs:
            with unprofiled:
                self.batch.set_const(ids)

    def write_back(self, ids: Array | None, data: DataRows, model: ModelRows | None) -> None:
        """Take in what a hook has written to writable rows."""
        rows = EVERYONE if ids is None else ids
        for name, values in (data.written or {}).items():
            self.state.data[name][rows] = values
        written = (model and model.written) or {}
        if changed := [name for name, values in written.items() if np.any(self.state.model[name][rows] != values)]:
            for name in changed:
                self.state.model[name][rows] = written[name]
            self.update_constants(ids)

    def advance(self, ids: Array | None, controls: Controls, substeps: int) -> Divergence | None:
        """Apply `controls` for `substeps` steps. Simulations that diverge must then be restarted."""
        rows = EVERYONE if ids is None else ids
        self.state.captured[rows] = None
        before = self._motion.copy() if ids is None else self._motion[ids]
        if callable(controls):
            self._advance_by_substeps(ids, controls, substeps)
        else:
            self._step(ids, controls, substeps)
        bound, no_warnings = self._calm
        if np.maximum.reduce(np.abs(self._motion), None, initial=0) < bound and self._warnings.tobytes() == no_warnings:
            return None
        nq = self.sim.model.nq
        sane = [is_sane(motion[:nq], motion[nq:]) for motion in self._motion[rows]]
        diverged = self._warnings[rows].any(axis=(1, 2)) | ~np.array(sane)
        self._warnings[...] = 0
        return Divergence(diverged, before[:, :nq], before[:, nq:]) if diverged.any() else None

    def _step(self, ids: Array | None, controls: Array, substeps: int) -> None:
        batch, state, rules, rows = self.batch, self.state, self.rules, EVERYONE if ids is None else ids
        state.data["ctrl"][rows] = controls
        with unprofiled:
            if not rules.has_dynamics:
                batch.forward(ids, max(self._setup.stage, VELOCITY))
            elif rules.refreshes:
                batch.step(ids, substeps, self._setup.stage)
            else:
                self._before[rows], state.substeps[rows] = batch.state[rows], substeps
                batch.step(ids, substeps)
            if self._setup.afterwards:
                self._finish(ids, stepped=rules.has_dynamics)

    def _advance_by_substeps(self, ids: Array | None, controls: Callable[[], Array], substeps: int) -> None:
        rows = EVERYONE if ids is None else ids
        self.state.substeps[rows] = 0
        for left in reversed(range(substeps)):
            self._is_between, self._is_current, self._moving = True, False, ids
            try:
                applied = controls()
            finally:
                self._is_between = False
            if left:
                self.state.data["ctrl"][rows] = applied
                with unprofiled:
                    self.batch.step(ids)
            else:
                self._step(ids, applied, 1)

    def restart(self, ids: Array | None, qpos: Array, qvel: Array) -> None:
        """Start afresh from this state, at time zero and with a cold solver."""
        batch, state, rules, rows = self.batch, self.state, self.rules, EVERYONE if ids is None else ids
        with unprofiled:
            if rules.varying or self._setup.afterwards:  # The model places mocap bodies, and old forces must go.
                batch.reset(ids, stage=NONE)
            else:
                batch.state[rows] = self._blank
            state.data["qpos"][rows], state.data["qvel"][rows] = qpos, qvel
            state.substeps[rows], state.captured[rows] = 0, None
            if rules.keyframe is not None:
                for name, value in models.keyframe_fields(self.sim.model, rules.keyframe).items():
                    state.data[name][rows] = value
            if self._setup.stage != NONE:
                batch.forward(ids, self._setup.stage)
            if self._setup.afterwards:
                self._finish(ids, stepped=False)

    def _finish(self, ids: Array | None, *, stepped: bool) -> None:
        """Compute the fields that the batch does not, as `Simulation` does."""
        names, functions = self._setup.afterwards, []
        if names & stages.FORCES and (stepped or self.rules.refreshes or not self.rules.has_dynamics):
            functions.append("mj_rnePostConstraint")
        if names & stages.MOMENTA:
            functions.append("mj_subtreeVel")
        if not functions or internals.apply_on_threads(self.batch, ids, functions):
            return
        model, data = self.batch.model, models.scratch_data(self.batch.model)
        for index in range(len(self.state)) if ids is None else ids.tolist():
            if self.rules.varying:
                model = self.batch.get_model(index, None if model is self.batch.model else model)
            self.batch.get_data(index, data)
            for function in functions:
                getattr(mujoco, function)(model, data)
            for name in names:
                self.state.derived[name][index] = getattr(data, name)

    def _recompute(self) -> None:
        """Bring the fields in `reads` to where they would be, had they been bound from the start."""
        batch, state = self.batch, self.state
        for name in self.reads - state.derived.keys():
            field = batch.bind(name).view()
            field.flags.writeable = True  # A state that is put in brings its own.
            state.derived[name] = field[:, : self.sim.model.nsensordata] if name == "sensordata" else field
        for substeps in np.unique(state.substeps).tolist() if self.reads else ():
            ids = (state.substeps == substeps).nonzero()[0]
            now = batch.state[ids]
            batch.reset(ids, stage=NONE)
            if substeps:
                batch.state[ids] = self._before[ids]
                batch.step(ids, substeps)
            else:
                batch.state[ids] = now
                batch.forward(ids, max(self._setup.stage, VELOCITY))
            self._finish(ids, stepped=bool(substeps))
            batch.state[ids] = now
        for index in state.captured.nonzero()[0].tolist() if self.reads else ():
            state.load_model(index, self.sim, self.rules)
            state.load_data(index, self.sim, self.rules)
            for name, field in state.derived.items():
                field[index] = getattr(self.sim.data, name)


class LentModel:
    """Copies rows of `fields` into `sim`'s model. So too the `constants`, which is quicker than deriving them."""

    def __init__(self, sim: Simulation, fields: dict[str, Array], constants: dict[str, Array]) -> None:
        self._sim = sim
        self._numbers = {name: rows for name, rows in fields.items() if rows.ndim == 1}
        arrays = {name: rows for name, rows in (fields | constants).items() if rows.ndim > 1}
        views = {name: (operator.attrgetter(name)(sim.model), rows) for name, rows in arrays.items()}
        self._loaded = [(view[: rows.shape[1]], rows) for view, rows in views.values()]
        self._stored = [views[name] for name in fields.keys() & views.keys()]

    def load(self, index: int) -> None:
        """Give the model the fields of simulation `index`."""
        for view, rows in self._loaded:
            view[...] = rows[index]
        self._sim.set_fields({name: rows[index] for name, rows in self._numbers.items()})

    def store(self, index: int) -> None:
        """Make the model's fields those of simulation `index`. `update_constants` must follow."""
        for view, rows in self._stored:
            rows[index] = view
        for name, rows in self._numbers.items():
            rows[index] = operator.attrgetter(name)(self._sim.model)


def _same_place(field: Array, rows: Array, other: Array) -> Array:
    """The view of `other` that `field` is of `rows`."""
    start = (field.ctypes.data - rows.ctypes.data) // field.itemsize
    return other[:, start : start + field[0].size].reshape(field.shape)


def _stop_all() -> None:
    """A forked child has none of the threads, and starts its own on use."""
    for simulations in _running:
        simulations.stop()


os.register_at_fork(after_in_child=_stop_all)
