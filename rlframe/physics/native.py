"""Many simulations on `mujoco.batch`, computed only as far as the task's hooks read."""

import copy
import functools
from typing import Any

import mujoco
import numpy as np
from mujoco import batch

from rlframe.core.checks import Array
from rlframe.physics import models
from rlframe.physics.profiler import unprofiled
from rlframe.physics.simulation import INSTABILITY_WARNINGS, MAX_SANE, Simulation, is_sane
from rlframe.physics.state import STATE_FIELDS
from rlframe.serializable import Serializable

ROW_FIELDS = ("time", *STATE_FIELDS)
NONE, VELOCITY, ACCELERATION = (int(getattr(mujoco.mjtStage, f"mjSTAGE_{stage}")) for stage in ("NONE", "VEL", "ACC"))
# Fields that are complete after the velocity stage. Any other derived field gets the full forward pass.
_EARLY = (
    "x",
    "geom_x",
    "site_x",
    "cam_x",
    "light_x",
    "subtree_",
    "cinert",
    "cvel",
    "cdof",
    "ten_length",
    "ten_velocity",
)
# MuJoCo fills these fields only for a sensor that needs them.
_TRIGGERS = {
    '<subtreelinvel body="world"/>': {"subtree_linvel", "subtree_angmom"},
    '<framelinacc objtype="xbody" objname="world"/>': {"cfrc_ext", "cfrc_int", "cacc"},
}
_ELEMENTS = {"body": "", "joint": "", "geom": "geom_", "site": "site_", "camera": "cam_", "tendon": "ten_"}
_ELEMENTS |= {"actuator": "actuator_", "sensor": "sensor", "light": "light_"}


class NativePhysics(Serializable):
    """`n` simulations of `sim`'s model. Pickles as the integration state of each, by field name."""

    _transient = ("batch", "data", "blank_row", "motion", "stage", "threads")
    batch: Any = None
    threads = 1

    def __init__(self, sim: Simulation, n: int) -> None:
        self.sim = sim
        self.n = n
        self.reads: set[str] = set()  # The derived fields that the hooks have asked for.
        self.rows: dict[str, Array] = {}  # The state while no batch is running.

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"rows": self.state_rows()}

    def state_rows(self) -> dict[str, Array]:
        if self.batch is None:
            return self.rows
        return {name: rows for name in ROW_FIELDS if (rows := self.batch.bind(name).copy()).view(np.int64).any()}

    def stop(self) -> None:
        self.rows, self.batch = self.state_rows(), None

    def start(self) -> None:
        """Make the `mujoco.batch.Batch`, if there is none, and bring the fields in `reads` up to date."""
        if self.batch is not None:
            return
        model = self._model()
        # Keeping each simulation's MjData lets a step reuse the stages computed for the observation. RK4 cannot.
        self.batch = batch.Batch(model, self.n, self.threads, model.opt.integrator != mujoco.mjtIntegrator.mjINT_RK4)
        self.blank_row = self.batch.state[0].copy()
        self.motion = self.batch.state[:, 1 : 1 + model.nq + model.nv]  # A row starts with time, qpos and qvel.
        for name in ROW_FIELDS:
            self.batch.bind(name)[...] = self.rows.get(name, 0)
        for name in self.reads:
            self.batch.bind(name)
        self.rows = {}
        self.stage = max((VELOCITY if name.startswith(_EARLY) else ACCELERATION for name in self.reads), default=NONE)
        self.data = BatchData(self)
        self.batch.forward(None, max(self.stage, VELOCITY))

    def field(self, name: str) -> Array:
        """The field `name` of all simulations, read-only and up to date from now on."""
        if name not in ROW_FIELDS and name not in self.reads:
            self.stop()
            self.reads.add(name)
            self.start()
        rows = self.batch.bind(name).view()
        rows.flags.writeable = False
        return rows[:, : self.sim.model.nsensordata] if name == "sensordata" else rows

    def step(self, ids: Array | None, controls: Array, substeps: int) -> None:
        self.data.writable["ctrl"][slice(None) if ids is None else ids] = controls
        with unprofiled:
            self.batch.step(ids, substeps, self.stage)

    def set_states(self, ids: Array, qpos: Any, qvel: Any) -> None:
        """As `MujocoEnv.set_state`, for the simulations `ids`."""
        self.batch.state[ids] = self.blank_row
        self.data.writable["qpos"][ids], self.data.writable["qvel"][ids] = qpos, qvel
        if self.stage != NONE:
            with unprofiled:
                self.batch.forward(ids, self.stage)

    def take_divergences(self) -> Array | None:
        """As `Simulation.has_diverged`, for each simulation since the last call. None if that is quick to rule out."""
        flat, warnings = self.motion.ravel(), self.batch.warning
        if flat.dot(flat) < MAX_SANE**2 and not np.count_nonzero(warnings):
            return None
        sane = [is_sane(qpos, qvel) for qpos, qvel in zip(self.data.qpos, self.data.qvel, strict=True)]
        diverged = warnings[:, INSTABILITY_WARNINGS].any(axis=(1, 2)) | ~np.array(sane)
        warnings[...] = 0
        return diverged

    def _model(self) -> Any:
        sensors = "".join(sensor for sensor, fields in _TRIGGERS.items() if fields & self.reads)
        if sensors:
            source = self.sim.source
            model = models.compile_model(source.extended(f"<sensor>{sensors}</sensor>"))
            models.apply_edits(model, models.find_edits(self.sim.model, models.pristine(source)))
            model.opt.disableflags &= ~int(mujoco.mjtDisableBit.mjDSBL_SENSOR)
        else:
            model = copy.copy(self.sim.model)
        if not (model.npair or model.nflex or model.geom_contype.any()):  # Nothing can collide, so do not look.
            model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONTACT)
        return model


class BatchData:
    """What the hooks get as `data`: MjData's field names, each with a leading axis."""

    def __init__(self, physics: NativePhysics) -> None:
        self._physics = physics
        self.writable = {name: physics.batch.bind(name) for name in ("qpos", "qvel", "ctrl")}

    def __getattr__(self, name: str) -> Any:
        if name in _ELEMENTS:
            return functools.partial(_Element, self._physics, name)
        if name not in batch.DATA_FIELDS:
            raise AttributeError(f"A native batch has no data.{name}. Use another field, or do not declare `batched`.")
        rows = self._physics.field(name)
        setattr(self._physics.data, name, rows)  # On the present BatchData: `field` may have made a new one.
        return rows


class _Element:
    """`data.body("torso")` and its like."""

    def __init__(self, physics: NativePhysics, kind: str, key: int | str) -> None:
        self._physics, self._kind, self._key = physics, kind, key

    def __getattr__(self, name: str) -> Array:
        field = _ELEMENTS[self._kind] + name
        if (field := field if field in batch.DATA_FIELDS else name) in batch.DATA_FIELDS:
            self._physics.field(field)
        return getattr(getattr(self._physics.batch, self._kind)(self._key), name)


class FieldRecorder:
    """Passes for one MjData, and notes which derived fields are read. That spares restarting the batch for each."""

    def __init__(self, data: Any) -> None:
        self._data = data
        self.reads: set[str] = set()

    def __getattr__(self, name: str) -> Any:
        if name in batch.DATA_FIELDS and name not in ROW_FIELDS:
            self.reads.add(name)
        return getattr(self._data, name)
