"""Finding out whether hooks have changed what the members of a native batch share, and would each have on their own.

This takes longer than a step. So it is done in the trial, in `check_env`, at a save, and only now and then in a run.
"""

import io
import pickle
import types
from collections.abc import Collection
from typing import Any

import mujoco
import numpy as np
import xxhash

from rlframe.engine import sameness
from rlframe.engine.mujoco_env import MujocoEnv
from rlframe.physics.protocol import NotNative
from rlframe.serializable import table
from rlframe.serializable.search import Purpose, SearchProtocol
from rlframe.spaces import Space


def is_needed(task: MujocoEnv) -> bool:
    """False for rlframe's own tasks, which its tests have tried."""
    return not task._declared.is_built_in


class Audit:
    """Knows what `task` shares, as it is now. `check` raises NotNative once that has changed."""

    def __init__(self, task: MujocoEnv) -> None:
        self.task, self.model = task, sameness.shared_model(task)
        self.outside = {id(value) for value in sameness.shared_arguments(task)} | {id(task)}
        own = {*sameness.OWN_TO_EACH, *task._declared.per_member}
        # Arrays are read-only in hooks, and the program may edit them between steps.
        watched = [name for name, value in vars(task).items() if name not in own and not _is_left_out(value)]
        self.digests = {name: self._digest(name) for name in watched}
        self.space_stream = self._space_stream()

    def check(self) -> None:
        for name, digest in self.digests.items():
            if self._digest(name) != digest:
                raise sameness.changed_by_hooks(name)
        if fields := self.model.changed(self.task._sim.model):
            raise NotNative(
                f"its hooks change model.{fields[0]}, which the members would share. List it in per_member_model"
            )
        if self._space_stream() != self.space_stream:
            raise NotNative("a hook samples a space, whose stream the members would share. Use rng or self.member_rng")

    def _space_stream(self) -> object:
        return getattr(getattr(self.task._space_rng, "bit_generator", None), "state", None)

    def _digest(self, name: str) -> bytes:
        file = io.BytesIO()
        _Digester(file, self.outside).dump(vars(self.task).get(name))
        return xxhash.xxh3_64_digest(file.getbuffer())


def _is_left_out(value: object) -> bool:
    return isinstance(value, Space) or (type(value) is np.ndarray and not value.dtype.hasobject)


class _Digester(pickle.Pickler):
    """Writes the state of a value. What has none, or is not the task's own, counts by its identity."""

    def __init__(self, file: io.BytesIO, outside: Collection[int]) -> None:
        super().__init__(file, protocol=5)
        self.outside = outside

    def reducer_override(self, obj: Any) -> Any:
        if obj is int or obj is bytes:
            return NotImplemented
        if type(obj) is np.ndarray and not obj.dtype.hasobject:
            return (int, (id(obj),)) if table.view_of(obj) else (bytes, (obj.tobytes(),))
        if type(obj).__module__ == "torch" and hasattr(obj, "data_ptr"):
            return bytes, (obj.detach().cpu().double().numpy().tobytes(),)
        opaque = type | types.FunctionType | types.ModuleType | mujoco.MjModel | mujoco.MjData
        if id(obj) in self.outside or isinstance(obj, opaque) or table.saver_for(obj):
            return int, (id(obj),)
        try:
            return obj.__reduce_ex__(SearchProtocol(Purpose.PICKLING))
        except Exception:
            return int, (id(obj),)
