"""Many simulations on `mujoco.batch`, computed only as far as the task's hooks read."""

import ctypes
import operator
import os
import weakref
from typing import Any

import mujoco
import numpy as np
from mujoco import batch

from rlframe.core.checks import Array
from rlframe.physics import demands, models, state
from rlframe.physics.callbacks import callbacks_suspended
from rlframe.physics.demands import NONE, VELOCITY, Demands
from rlframe.physics.profiler import unprofiled
from rlframe.physics.protocol import MAX_SANE, Divergence, Rules, is_sane
from rlframe.physics.rows import DataRows, ModelRows
from rlframe.physics.simulation import INSTABILITY_WARNINGS, Simulation
from rlframe.physics.state import ROW_FIELDS
from rlframe.serializable import Serializable

EVERYONE = slice(None)

_running: weakref.WeakSet["NativePhysics"] = weakref.WeakSet()


class NativePhysics(Serializable):
    """`n` simulations of `sim`'s model. `sim` also serves to hold one of them at a time.

    It pickles as the integration state of each, by field name. Derived fields are computed again from that, or where
    the task reads them as a step has left them, by taking that step again.
    """

    state_version = 2
    _transient = ("batch", "rules", "threads", "places", "everyone", "_live")
    batch: Any = None
    rules = Rules()
    threads = 1

    def __init__(self, sim: Simulation, n: int) -> None:
        self.sim = sim
        self.n = n
        self.reads: set[str] = set()  # The derived fields that the hooks have asked for.
        self.rows: dict[str, Array] = {}  # The state while no batch is running.
        self.fields: dict[str, Array] = {}  # The model's fields in which members differ.
        self.substeps = np.zeros(n, int)  # Of the step that has left a member's derived fields. 0: they are fresh.
        self.rows_before: dict[str, Array] = {}  # The state before that step.
        self.held: dict[int, dict[str, Any]] = {}  # The whole data of members whose derived fields follow from neither.

    @staticmethod
    def migrate_state(state: dict[str, Any], version: int) -> None:
        state.update(fields={}, substeps=np.zeros(state["n"], int), rows_before={}, held={})

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | self._saved_rows()

    def _saved_rows(self) -> dict[str, dict[str, Array]]:
        if self.batch is None:
            return {}
        before = self._live.by_name(self._live.before) if self.substeps.any() else {}
        return {"rows": self._live.by_name(self.batch.state), "rows_before": before}

    def stop(self) -> None:
        """Give up the `mujoco.batch.Batch`. The next use makes a new one, from the model as it is then."""
        vars(self).update(self._saved_rows(), batch=None, _live=None, everyone=None)

    def start(self) -> None:
        """Make the `mujoco.batch.Batch`, if there is none."""
        if self.batch is not None:
            return
        wanted = demands.demands_of(self.sim, self.rules, self.reads)
        with callbacks_suspended():
            running = demands.batch_for(self.sim, self.rules, wanted, self.n, self.threads)
            self._live = live = _Live(running, wanted, self.rules)
        self.batch, self.everyone = running, Selection(self, None)
        self.places: dict[tuple[int, int], tuple[str, int] | None] = {}
        for saved, target in ((self.rows, running.state), (self.rows_before, live.before)):
            for name in ROW_FIELDS:
                live.field_in(target, name)[...] = saved.get(name, 0)
        self.rows, self.rows_before = {}, {}
        self.flush_model(None)
        self._recompute()
        _running.add(self)

    def select(self, ids: Array | None) -> "Selection":
        """The simulations `ids`, or all."""
        self.start()
        return self.everyone if ids is None else Selection(self, ids)

    def field(self, name: str) -> Array:
        """The field `name` of all simulations, which is kept up to date from now on."""
        if name in ROW_FIELDS:
            return self._live.state[name]
        if name not in self.reads:
            self.reads.add(name)
            wanted = demands.demands_of(self.sim, self.rules, self.reads)
            if wanted[:3] == self._live.demands[:3]:
                self._live.demands = wanted
                self._recompute()
            else:
                self.stop()
                self.start()
        rows = self._live.outputs[name]
        return rows[:, : self.sim.model.nsensordata] if name == "sensordata" else rows

    def constants(self, name: str) -> Array:
        """A field that MuJoCo derives from those in which the members' models differ, for all simulations."""
        shared = getattr(self.sim.model, name)
        rows = self.batch.expanded(name)
        return np.broadcast_to(getattr(self.batch.model, name), (self.n, *shared.shape)) if rows is None else rows

    def flush_model(self, ids: Array | None) -> None:
        """Pass the rows `ids` of `fields` on to the batch."""
        rows = EVERYONE if ids is None else ids
        for name, values in self.fields.items():
            self.batch.expand(name)[rows] = values[rows]
        if self.rules.constant_inputs:
            self.batch.set_const(ids)

    def load_model(self, index: int, sim: Simulation) -> None:
        """Give `sim` the model of simulation `index`."""
        for name, rows in self.fields.items():
            models.set_field(sim.model, name, rows[index])
        sim.update_constants(self.rules)

    def store_model(self, index: int, sim: Simulation) -> None:
        """Note `sim`'s model as that of simulation `index`. `flush_model` must follow, if the batch runs."""
        for name in self.rules.varying:
            value = np.asarray(operator.attrgetter(name)(sim.model))
            if name not in self.fields:
                self.fields[name] = np.zeros((self.n, *value.shape), value.dtype)
            self.fields[name][index] = value

    def load_data(self, index: int, sim: Simulation) -> None:
        """Give `sim`, which has the model of simulation `index`, its data too."""
        if index in self.held:
            state.restore(sim.model, sim.data, self.held[index])
            return
        now, before = self._row(index)
        substeps = int(self.substeps[index])
        mujoco.mj_resetData(sim.model, sim.data)
        state.write_row(sim.data, before if substeps else now)
        if substeps:
            sim.advance(sim.data.ctrl, substeps, self.rules)
            state.write_row(sim.data, now)
        else:
            sim.settle(self.rules)

    def store_data(self, index: int, sim: Simulation) -> None:
        """Note `sim`'s data as that of simulation `index`, while no batch is running."""
        row = {name: np.array(getattr(sim.data, name), float) for name in ROW_FIELDS}
        for name, value in row.items():
            if name not in self.rows:
                self.rows[name] = np.zeros((self.n, *value.shape))
            self.rows[name][index] = value
        if not sim.is_settled(self.rules, row):
            self.held[index] = state.capture(sim.model, sim.data)

    def picked(self, indices: list[int], sim: Simulation) -> "NativePhysics":
        """Copies of some simulations, around `sim`."""
        new, saved = NativePhysics(sim, len(indices)), self.__getstate__()
        for part in ("rows", "rows_before", "fields"):
            setattr(new, part, {name: rows[indices] for name, rows in saved[part].items()})
        new.held = {row: self.held[index] for row, index in enumerate(indices) if index in self.held}
        new.reads, new.substeps, new.rules = set(self.reads), self.substeps[indices], self.rules
        return new

    def _row(self, index: int) -> list[dict[str, Array]]:
        if self.batch is None:
            return [{name: rows[index] for name, rows in saved.items()} for saved in (self.rows, self.rows_before)]
        live = self._live
        return [
            {name: live.field_in(rows, name)[index] for name in ROW_FIELDS} for rows in (self.batch.state, live.before)
        ]

    def _recompute(self) -> None:
        """Bring the fields in `reads` to where they would be, had they been bound from the start."""
        running, live = self.batch, self._live
        live.bind(self.reads)
        if not self.reads:
            return
        for substeps in np.unique(self.substeps).tolist():
            ids = (self.substeps == substeps).nonzero()[0]
            if substeps:
                now, running.state[ids] = running.state[ids], live.before[ids]
                running.step(ids, substeps)
                running.state[ids] = now
            else:
                running.forward(ids, max(live.demands.stage, VELOCITY))
            live.finish(ids, stepped=bool(substeps))
        for index in self.held:
            self.load_model(index, self.sim)
            self.load_data(index, self.sim)
            for name in self.reads:
                value = np.ravel(getattr(self.sim.data, name))
                live.outputs[name].reshape(self.n, -1)[index, : len(value)] = value


class _Live:
    """What goes with a running batch."""

    def __init__(self, running: batch.Batch, wanted: Demands, rules: Rules) -> None:
        self.batch, self.demands, self.rules = running, wanted, rules
        self.state = {name: running.bind(name) for name in ROW_FIELDS}
        self.blank_row = running.state[0].copy()
        self.before = np.zeros_like(running.state)
        self.outputs: dict[str, Array] = {}
        model = running.model
        self.motion = running.state[:, 1 : 1 + model.nq + model.nv]  # A row starts with time, qpos and qvel.
        self.calm, self.no_warnings = MAX_SANE / (1 + model.nq + model.nv), bytes(running.warning.nbytes)
        self.scratch = mujoco.MjData(model) if wanted.finished else None
        self.own_model = running.get_model(0) if wanted.finished and rules.varying else model

    def is_calm(self) -> bool:
        """Whether it is quick to see that no simulation has diverged."""
        return (
            np.maximum.reduce(np.abs(self.motion), None, initial=0) < self.calm
            and self.batch.warning.tobytes() == self.no_warnings
        )

    def bind(self, names: set[str]) -> None:
        for name in names - self.outputs.keys():
            if name in self.demands.finished:
                self.outputs[name] = np.zeros((self.batch.nsim, *getattr(self.scratch, name).shape))
            else:
                self.outputs[name] = self.batch.bind(name).view()
                self.outputs[name].flags.writeable = True  # For the members that are held.

    def field_in(self, rows: Array, name: str) -> Array:
        """The field `name` within rows that are laid out as the batch's state."""
        like = self.state[name]
        start = (like.ctypes.data - self.batch.state.ctypes.data) // like.itemsize
        return rows[:, start : start + like[0].size].reshape(like.shape)

    def by_name(self, rows: Array) -> dict[str, Array]:
        """Copies of the fields in `rows` that are not all zero."""
        fields = {name: self.field_in(rows, name).copy() for name in ROW_FIELDS}
        return {name: field for name, field in fields.items() if field.view(np.int64).any()}

    def finish(self, ids: Array | None, *, stepped: bool) -> None:
        """Compute the fields that the batch cannot, as `Simulation` does."""
        if not (names := self.demands.finished):
            return
        running, model, data = self.batch, self.own_model, self.scratch
        wants_forces = names & demands.FORCES and (stepped or self.rules.refreshes)
        copies = [(self.outputs[name], getattr(data, name)) for name in names]
        for index in range(running.nsim) if ids is None else ids.tolist():
            running.get_data(index, data)
            if self.rules.varying:
                running.get_model(index, model)
            if wants_forces:
                mujoco.mj_rnePostConstraint(model, data)
            if names & demands.MOMENTA:
                mujoco.mj_subtreeVel(model, data)
            for rows, field in copies:
                rows[index] = field


class Selection:
    """Some simulations of a NativePhysics, as a `Simulator`. `ids` of None means all."""

    def __init__(self, physics: NativePhysics, ids: Array | None) -> None:
        self.physics, self.ids = physics, ids
        self._rows = EVERYONE if ids is None else ids
        self.data: Any = DataRows(physics, ids)
        self._blank = len(vars(self.data))

    def write_back(self, data: DataRows, model: ModelRows | None) -> None:
        """Take in what a hook has written to writable rows."""
        physics = self.physics
        for name, rows in (data.written or {}).items():
            physics.field(name)[self._rows] = rows
        written = (model and model.written) or {}
        if changed := [name for name, rows in written.items() if np.any(physics.fields[name][self._rows] != rows)]:
            for name in changed:
                physics.fields[name][self._rows] = written[name]
            physics.flush_model(self.ids)

    def advance(self, controls: Array, substeps: int, rules: Rules) -> Divergence | None:
        physics, rows = self.physics, self._rows
        running, live = physics.batch, physics._live
        live.state["ctrl"][rows] = controls
        before = live.motion.copy() if self.ids is None else live.motion[rows]
        with unprofiled:
            if not rules.has_dynamics:
                running.forward(self.ids, max(live.demands.stage, VELOCITY))
            elif rules.refreshes:
                running.step(self.ids, substeps, live.demands.stage)
            else:
                live.before[rows], physics.substeps[rows] = running.state[rows], substeps
                running.step(self.ids, substeps)
        self._moved(self.ids, stepped=rules.has_dynamics)
        if live.is_calm():
            return None
        nq = running.model.nq
        sane = [is_sane(motion[:nq], motion[nq:]) for motion in live.motion[rows]]
        diverged = running.warning[rows][:, INSTABILITY_WARNINGS].any(axis=(1, 2)) | ~np.array(sane)
        running.warning[...] = 0
        return Divergence(diverged, before[:, :nq], before[:, nq:]) if diverged.any() else None

    def restart(self, qpos: Array, qvel: Array, rules: Rules, only: Any = None) -> None:
        physics, ids = self.physics, self.ids
        running, live = physics.batch, physics._live
        if only is not None:
            ids, qpos, qvel = only.nonzero()[0] if ids is None else ids[only], qpos[only], qvel[only]
        rows = EVERYONE if ids is None else ids
        if rules.varying:  # Where a mocap body starts, for one, is part of the model.
            running.reset(ids, stage=NONE)
        else:
            running.state[rows] = live.blank_row
        live.state["qpos"][rows], live.state["qvel"][rows] = qpos, qvel
        if rules.keyframe is not None:
            for name, value in models.keyframe_fields(physics.sim.model, rules.keyframe).items():
                live.state[name][rows] = value
        if not rules.refreshes:
            physics.substeps[rows] = 0
        if live.demands.stage != NONE:
            with unprofiled:
                running.forward(ids, live.demands.stage)
        self._moved(ids, stepped=False)

    def _moved(self, ids: Array | None, *, stepped: bool) -> None:
        physics = self.physics
        if physics._live.demands.finished:
            physics._live.finish(ids, stepped=stepped)
        if physics.held:
            physics.held = {index: data for index, data in physics.held.items() if ids is not None and index not in ids}
        if self is physics.everyone:
            vars(self.data).pop("eq_active", None)
        elif len(vars(self.data)) > self._blank:  # Its rows are copies, or belong to a batch that has been replaced.
            self.data = DataRows(physics, self.ids)


def _forget_threads() -> None:
    """A forked child has none of a batch's threads, and would wait for them for ever, even to free the batch."""
    for physics in _running:
        if physics.batch is not None:
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(physics.batch))
            physics.stop()


os.register_at_fork(after_in_child=_forget_threads)
