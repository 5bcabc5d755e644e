"""What a `mujoco.batch.Batch` must compute for the fields that a task's hooks read, and no more."""

from collections.abc import Set
from typing import NamedTuple

import mujoco
import mujoco.batch

from rlframe.physics import models
from rlframe.physics.callbacks import python_callbacks
from rlframe.physics.protocol import NotNative, Rules
from rlframe.physics.simulation import Simulation

NONE, VELOCITY, ACCELERATION = (int(getattr(mujoco.mjtStage, f"mjSTAGE_{stage}")) for stage in ("NONE", "VEL", "ACC"))
MOMENTA = frozenset({"subtree_linvel", "subtree_angmom"})  # From mj_subtreeVel.
FORCES = frozenset({"cfrc_ext", "cfrc_int", "cacc"})  # From mj_rnePostConstraint.

# Fields that are complete after the velocity stage. Any other derived field gets the full forward pass.
_EARLY = (
    *("x", "geom_x", "site_x", "cam_x", "light_x", "subtree_", "cinert", "cvel", "cdof"),
    *("ten_length", "ten_velocity", "actuator_length", "actuator_velocity"),
)
# A batch fills these fields only for a sensor that needs them.
_TRIGGERS = {'<subtreelinvel body="world"/>': MOMENTA, '<framelinacc objtype="xbody" objname="world"/>': FORCES}
_SENSORS_OFF = int(mujoco.mjtDisableBit.mjDSBL_SENSOR)
_OUTSIDE_THE_STATE = {"sleep": mujoco.mjtEnableBit.mjENBL_SLEEP, "ipc": mujoco.mjtEnableBit.mjENBL_IPC}


class Setup(NamedTuple):
    """How a batch is set up."""

    sensors: str  # Added to the model, to have fields filled.
    afterwards: frozenset[str]  # The fields that no sensor can fill. They are computed after each call.
    persistent: bool
    disabled: int  # Flags for work that cannot change a result.
    stage: int


def setup_for(sim: Simulation, rules: Rules, reads: Set[str]) -> Setup:
    """What it takes to have the fields `reads` as one simulation would."""
    model = sim.model
    can_add_sensors = rules.refreshes and sim.source.is_mjcf and not model.opt.disableflags & _SENSORS_OFF
    sensors = "".join(sensor for sensor, fields in _TRIGGERS.items() if fields & reads and can_add_sensors)
    afterwards = frozenset() if can_add_sensors else (MOMENTA | FORCES) & reads
    stage = max((_stage_of(model, name) for name in reads), default=NONE)
    # Keeping each simulation's MjData lets a step reuse the stages computed for the observation. RK4 cannot. With a
    # call for each substep, to fetch all those MjData again and again takes longer than that saves.
    can_reuse = rules.refreshes and stage != NONE and model.opt.integrator != mujoco.mjtIntegrator.mjINT_RK4
    continues = can_reuse and not rules.has_substep_hook
    return Setup(
        sensors, afterwards, bool(continues or afterwards or model.nplugin), _needless(model, rules, reads), stage
    )


def _needless(model: mujoco.MjModel, rules: Rules, reads: Set[str]) -> int:
    flags = 0
    if not (model.npair or model.nflex or model.geom_contype.any() or rules.varying):  # Nothing can collide.
        flags |= int(mujoco.mjtDisableBit.mjDSBL_CONTACT)
    if model.ntree == 1 and not model.nflex and reads.isdisjoint({"nisland", "nidof"}):  # Its one island is all of it.
        flags |= int(mujoco.mjtDisableBit.mjDSBL_ISLAND)
    return flags


def _stage_of(model: mujoco.MjModel, field: str) -> int:
    if field == "sensordata":
        return max([VELOCITY, *model.sensor_needstage.tolist()])
    return VELOCITY if field.startswith(_EARLY) else ACCELERATION


def batch_for(sim: Simulation, setup: Setup, n: int, threads: int) -> mujoco.batch.Batch:
    """A batch that gives the same results as `n` simulations of `sim`'s model."""
    model = sim.model
    if setup.sensors:
        model = models.compile_model(sim.source.extended(f"<sensor>{setup.sensors}</sensor>"))
        models.apply_edits(model, models.edits_of(sim.model, sim.source))
    flags = model.opt.disableflags
    try:
        model.opt.disableflags |= setup.disabled
        return mujoco.batch.Batch(model, n, threads, setup.persistent)  # It takes a copy of the model.
    finally:
        model.opt.disableflags = flags


def check_model(model: mujoco.MjModel, rules: Rules) -> None:
    """Raise NotNative unless a batch can step `model` exactly."""
    for name, flag in _OUTSIDE_THE_STATE.items():
        if model.opt.enableflags & int(flag):
            raise NotNative(f"its model has {name} enabled, whose state a batch does not hold. Switch that flag off")
    if model.flex_ipc.any() or "flex_ipc" in rules.varying:
        raise NotNative('a flex has ipc="true", whose contact state a batch does not hold. Switch that off')
    for name in rules.varying:
        if name not in mujoco.batch.MODEL_FIELDS or name.startswith(("sensor_", "key_", "opt.enable", "opt.disable")):
            raise NotNative(f"per_member_model lists {name}, which the members of a batch must share")
    if callbacks := python_callbacks():
        raise NotNative(f"{callbacks[0]} is a Python function, which a batch's threads cannot call. Use before_physics")
