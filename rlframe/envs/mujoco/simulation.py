"""A model and its data, and the stand-ins that pickle them and the views into them."""

import math
import operator
import re
from typing import Any

import mujoco
import numpy as np

from rlframe.envs.mujoco import models, state
from rlframe.envs.mujoco.mjcf import ModelSource
from rlframe.rendering.scene import Renderer
from rlframe.serializable import SaveError, Serializable, StandIn, lend

MAX_SANE = 1e6  # A position or velocity beyond this has diverged. MuJoCo itself lets far larger ones pass.
INSTABILITY_WARNINGS = slice(int(mujoco.mjtWarning.mjWARN_BADQPOS), int(mujoco.mjtWarning.mjWARN_BADCTRL) + 1)

_NAMED_VIEW = re.compile(r"_Mj(Model|Data)(\w+)Views")


class Simulation(Serializable):
    """`source` compiled. Pickles as the source, the edited model fields and the state."""

    _transient = ("_renderer", "_counters")
    _counters: tuple[Any, Any] = (None, None)  # An MjData and a view of its warning counters, which is slow to make.
    _renderer: Renderer | None = None

    def __init__(self, source: ModelSource) -> None:
        self.source = source
        self.model = models.compile_model(source)
        self.data = mujoco.MjData(self.model)

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if isinstance(value, mujoco.MjModel | mujoco.MjData):
            lend(self, value)

    def __setstate__(self, saved: dict[str, Any]) -> None:
        super().__setstate__(saved)
        lend(self, self.model)
        lend(self, self.data)

    def has_diverged(self) -> bool:
        """Whether the state is far too large, or MuJoCo has found it so and has silently reset it."""
        data = self.data
        if self._counters[0] is not data:
            self._counters = data, data.warning.number[INSTABILITY_WARNINGS]
        return any(self._counters[1].tolist()) or not is_sane(data.qpos, data.qvel)

    def draw(self, width: int, height: int, camera: Any) -> np.ndarray:
        if self._renderer is None or self._renderer.model is not self.model:
            self._renderer = Renderer(self.model)
        return self._renderer.draw(self.data, width, height, camera)

    def close(self) -> None:
        self._renderer = None

    def _stand_in(self, value: Any) -> StandIn | None:
        if value is self.model:
            return StandIn.of(value, self._reduce_model)
        if isinstance(value, mujoco.MjData):
            if value is self.data or value.model is self.model:
                return StandIn.of(value, lambda: self._reduce_data(value))
        elif type(value) is np.ndarray:
            return self._array_view(value) if value.base is not None and value.size else None
        elif type(value).__module__.startswith("mujoco"):
            return self._other_view(value)
        return None

    def _reduce_model(self) -> tuple[Any, ...]:
        try:
            return saved_model, (self.source, models.find_edits(self.model, models.pristine(self.source)))
        except ValueError as error:
            raise SaveError(
                f"Cannot save the env's model: it is not the one compiled from {self.source.name} ({error}). "
                "Change models with env.load_model(path), which keeps the source."
            ) from None

    def _reduce_data(self, data: Any) -> tuple[Any, ...]:
        return saved_data, (self._stand_in(self.model), state.capture(self.model, data))

    def _array_view(self, array: np.ndarray) -> StandIn | None:
        root = array
        while isinstance(root.base, np.ndarray):
            root = root.base
        if root.base is None or isinstance(root.base, bytes | bytearray | memoryview):
            return None
        for owner, names in (
            (self.data, state.STATE_FIELDS + state.derived_fields()),
            (self.model, models.field_names()),
        ):
            for name in names:
                field = operator.attrgetter(name)(owner)
                if (
                    isinstance(field, np.ndarray)
                    and 0 <= (offset := array.ctypes.data - field.ctypes.data) < field.nbytes
                ):
                    args = (self._stand_in(owner), name, offset, array.shape, array.strides, array.dtype.str)
                    return StandIn.of(array, lambda: (saved_view, args))  # noqa: B023 (the loop ends here)
        return None

    def _other_view(self, value: Any) -> StandIn | None:
        """For `model.opt`, `data.body("torso")` and their like, and for a user's own `mujoco.Renderer`."""
        model = self._stand_in(self.model)
        for name in ("opt", "stat", "vis"):
            if value is getattr(self.model, name):
                return StandIn.of(value, lambda: (getattr, (model, name)))  # noqa: B023 (the loop ends here)
        if match := _NAMED_VIEW.fullmatch(type(value).__name__):
            owner, kind = (self.model if match[1] == "Model" else self.data), match[2].lower()
            if value.id < element_count(self.model, kind) and value is getattr(owner, kind)(value.id):
                return StandIn.of(value, lambda: (saved_element, (self._stand_in(owner), kind, value.id)))
        elif type(value).__name__ == "Renderer" and value.model is self.model:
            return StandIn.of(value, lambda: (DeferredRenderer, (model, value.height, value.width)))
        return None


_COUNT_OF = {
    "joint": "njnt",
    "camera": "ncam",
    "equality": "neq",
    "keyframe": "nkey",
    "material": "nmat",
    "texture": "ntex",
}


def is_sane(qpos: np.ndarray, qvel: np.ndarray) -> bool:
    """False if the state is not finite, or far too large."""
    return math.hypot(*qpos.tolist(), *qvel.tolist()) < MAX_SANE


def element_count(model: Any, kind: str) -> int:
    """How many bodies, joints or the like `model` has."""
    return getattr(model, _COUNT_OF.get(kind, f"n{kind}"))


class DeferredRenderer:
    """A user's `mujoco.Renderer` after a load: it is made again when it is first used."""

    def __init__(self, model: Any, height: int, width: int) -> None:
        self.model, self.height, self.width = model, height, width

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if "_real" not in vars(self):
            self._real = mujoco.Renderer(self.model, self.height, self.width)
        return getattr(self._real, name)

    def __reduce__(self) -> Any:
        return DeferredRenderer, (self.model, self.height, self.width)


def saved_model(source: ModelSource, edits: dict[str, Any]) -> Any:
    model = models.compile_model(source)
    models.apply_edits(model, edits)
    return model


def saved_data(model: Any, saved: dict[str, Any]) -> Any:
    data = mujoco.MjData(model)
    state.restore(model, data, saved)
    return data


def saved_view(owner: Any, name: str, offset: int, shape: Any, strides: Any, dtype: str) -> np.ndarray:
    return np.ndarray(shape, dtype, operator.attrgetter(name)(owner), offset, strides)


def saved_element(owner: Any, kind: str, index: int) -> Any:
    return getattr(owner, kind)(index)
