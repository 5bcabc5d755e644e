"""dm_control's `Physics`, whose own pickle drops its attributes and recomputes its sensors without the controls.

This is the one module that knows dm_control's private names.
"""

import copy
import sys
from typing import Any

import mujoco

from rlframe.serializable.table import Reduction, blank_object, saves

MADE_ON_LOAD = frozenset(
    {"_data", "_named", "_bindings", "_contexts", "_contexts_lock", "_warnings", "_warnings_before", "_new_warnings"}
)
EPISODE_COUNTERS = ("_step_count", "_reset_next_step")  # Of an environment.


@saves("dm_control.Physics", costly=True)
def _reduce_physics(physics: Any) -> Reduction | None:
    engine = sys.modules.get("dm_control.mujoco.engine")
    if engine is None or type(physics).__getstate__ is not engine.Physics.__getstate__:
        return None
    attributes = {name: value for name, value in vars(physics).items() if name not in MADE_ON_LOAD}
    return blank_object, (type(physics),), [physics.data, attributes], None, None, fill_physics


def fill_physics(physics: Any, saved: list[Any]) -> None:
    """Fill in a saved `Physics`, from its data and its other attributes."""
    data, attributes = saved
    as_saved = copy.copy(data.ptr)
    physics.__setstate__(data)
    mujoco.mj_copyData(data.ptr, data.model.ptr, as_saved)
    vars(physics).update(attributes)
