"""Refusing what the hooks of a reset write to `data` for the coming episode, since the reset then clears it."""

from typing import Any

import mujoco
import numpy as np

from rlframe.physics import models
from rlframe.physics.simulation import Simulation

# Positions, velocities and controls are not here: hooks use those to try out or settle a start, and then return it.
SETTINGS = ("mocap_pos", "mocap_quat", "eq_active", "userdata")
DRIVES = ("xfrc_applied", "qfrc_applied", "act")  # They have had their effect if a hook goes on to step the physics.
FIELDS = SETTINGS + DRIVES
MODEL_FIELDS = {"mocap_pos": "body_pos", "mocap_quat": "body_quat", "eq_active": "eq_active0"}


def watch(sim: Simulation) -> None:
    """Note what `refuse` compares with. `single.begin_episode` ends the watch."""
    sim.before_hooks = _noted(sim.data)


def _noted(data: mujoco.MjData) -> list[bytes]:
    """The fields, and last what a step of the physics changes."""
    return [*(getattr(data, name).tobytes() for name in FIELDS), np.append(data.qacc_warmstart, data.time).tobytes()]


def refuse(task: Any, is_last: bool = False) -> None:
    """Raise if a field has been changed under the watch, and not to what the reset gives it anyway.

    `is_last` says that all hooks have run, so that none can step the physics any more.
    """
    sim = task._sim
    if (before := sim.before_hooks) is None or (after := _noted(sim.data)) == before:
        return
    fresh, keyframe = models.scratch_data(sim.model), task._declared.rules.keyframe
    mujoco.mj_resetData(sim.model, fresh)
    from_key = {} if keyframe is None else models.keyframe_fields(sim.model, keyframe)
    may_step = (before[-1] != after[-1] and sim.data.time > 0) or not is_last  # `set_state` zeroes the time.
    for name, old, new in zip(SETTINGS if may_step else FIELDS, before, after, strict=False):
        written = getattr(sim.data, name)
        was = np.frombuffer(old, written.dtype).reshape(written.shape)
        if old != new and ((written != was) & (written != from_key.get(name, getattr(fresh, name)))).any():
            cure = "Keep the value in a per_member attribute, and write it in before_physics"
            if name in MODEL_FIELDS and name not in from_key:
                cure += f". Or write self.model.{MODEL_FIELDS[name]}, and list that in per_member_model"
            raise ValueError(
                f"A reset hook of {type(task).__name__} writes data.{name}, which the reset clears. {cure}."
            )
