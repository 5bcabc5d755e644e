"""One dm_control task, saved by names. Its own pickle takes 12 MB and is tied to one version of MuJoCo."""

import copy
import difflib
import operator
import os
import sys
from typing import Any

from rlframe.core.checks import Array
from rlframe.core.extras import require
from rlframe.physics import models, savers, state
from rlframe.physics.callbacks import callbacks_suspended
from rlframe.rendering import gl
from rlframe.rendering.scene import Renderer
from rlframe.savers.control_suite import EPISODE_COUNTERS
from rlframe.serializable import Serializable, lend
from rlframe.serializable.table import Reduction

SEED_RANGE = 2**32  # Of the RandomState that tasks use.
PARTS = ("env", "env.physics", "env.task", "env.physics.model.ptr", "env.physics.data.ptr")


def import_suite() -> Any:
    """dm_control picks its OpenGL backend on import, and without a display it picks one that cannot work."""
    if "dm_control.suite" in sys.modules or "MUJOCO_GL" in os.environ:
        return require("dm_control.suite", "control")
    os.environ["MUJOCO_GL"] = gl.backend() or "off"
    try:
        return require("dm_control.suite", "control")
    finally:
        del os.environ["MUJOCO_GL"]


def split_name(env_name: str) -> tuple[str, str]:
    known = {f"{domain}-{task}": (domain, task) for domain, task in import_suite().ALL_TASKS}
    if env_name not in known:
        close = difflib.get_close_matches(str(env_name), known, n=1)
        hint = f"Did you mean {close[0]!r}?" if close else "For example: 'cartpole-balance'."
        raise ValueError(f"env_name must be a suite task as 'domain-task', got {env_name!r}. {hint}")
    return known[env_name]


class SuiteTask(Serializable):
    """`env` is dm_control's environment, without its time limit."""

    _transient = ("env", "_pristine", "_renderer")
    _renderer: Renderer | None = None

    def __init__(self, domain: str, task: str, seed: int) -> None:
        self.domain, self.task = domain, task
        self.model_seed = seed % SEED_RANGE  # Some tasks draw their model.
        self._load()

    def _load(self) -> None:
        options = {"random": self.model_seed, "time_limit": float("inf")}
        with callbacks_suspended():
            self.env = import_suite().load(self.domain, self.task, task_kwargs=options)
        self._pristine = copy.copy(self.env.physics.model.ptr)
        for part in operator.attrgetter(*PARTS)(self):
            lend(self, part)
        savers.track(self.env.physics.model.ptr)
        savers.track(self.env.physics.data.ptr)

    def seed(self, seed: int) -> None:
        self.env.task.random.seed(seed % SEED_RANGE)

    def draw(self, width: int, height: int, camera: Any) -> Array:
        physics = self.env.physics
        self._renderer = self._renderer or Renderer(physics.model.ptr)
        return self._renderer.draw(physics.data.ptr, width, height, camera)

    def close(self) -> None:
        self._renderer = None

    def __getstate__(self) -> dict[str, Any]:
        env, model = self.env, self.env.physics.model.ptr
        return super().__getstate__() | {
            "edits": models.find_edits(model, self._pristine),
            "physics": state.capture(model, env.physics.data.ptr),
            "task_attributes": vars(env.task),
            "counters": {name: getattr(env, name) for name in EPISODE_COUNTERS},
        }

    def __setstate__(self, saved: dict[str, Any]) -> None:
        super().__setstate__(saved)
        self._load()
        physics = self.env.physics
        models.apply_edits(physics.model.ptr, saved["edits"])
        state.restore(physics.model.ptr, physics.data.ptr, saved["physics"])
        vars(self.env.task).update(saved["task_attributes"])
        vars(self.env).update(saved["counters"])

    def reduce_part(self, part: object) -> Reduction | None:
        """Others' references to the physics or the task stay references."""
        getters = map(operator.attrgetter, PARTS)
        return next(((get, (self,)) for get in getters if get(self) is part), None)
