"""Saving MuJoCo's objects wherever they lie: data, views of fields, named elements, and users' renderers."""

import operator
import weakref
from typing import Any

import mujoco
import numpy as np

from rlframe.physics import models, state
from rlframe.physics.internals import NAMED_VIEW, NAMED_VIEWS
from rlframe.serializable import table
from rlframe.serializable.table import Reduction, View, saves

_COUNT_OF = {
    "joint": "njnt",
    "camera": "ncam",
    "equality": "neq",
    "keyframe": "nkey",
    "material": "nmat",
    "texture": "ntex",
}

# Models and data, by the id of the capsule through which the bindings keep all of their arrays alive.
_owners: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def track(owner: mujoco.MjModel | mujoco.MjData) -> None:
    """From now on, recognise the views into `owner`."""
    _owners[id(table.memory_holder(owner.body_mass if isinstance(owner, mujoco.MjModel) else owner.xpos))] = owner


def element_count(model: mujoco.MjModel, kind: str) -> int:
    """How many bodies, joints or the like `model` has."""
    return getattr(model, _COUNT_OF.get(kind, f"n{kind}"))


def reduce_data(model: mujoco.MjModel, data: mujoco.MjData) -> Reduction:
    """Save `data` by the names of its fields."""
    return saved_data, (model, state.capture(model, data))


def _owner_of(array: np.ndarray) -> Any:
    return _owners.get(id(table.memory_holder(array)))


def locate(owner: mujoco.MjModel | mujoco.MjData, array: np.ndarray) -> tuple[str, int] | None:
    """The field of `owner` in which `array` starts, and its offset there in bytes."""
    names = models.field_names() if isinstance(owner, mujoco.MjModel) else state.STATE_FIELDS + state.derived_fields()
    address = array.ctypes.data
    for name in names if array.size else ():
        field = operator.attrgetter(name)(owner)
        if isinstance(field, np.ndarray) and field.size and 0 <= (offset := address - field.ctypes.data) < field.nbytes:
            return name, offset
    return None


def origin_of(value: object) -> tuple[object, str | None]:
    """The model or data that `value` is or is a part of, or None, and the field if it lies within one."""
    if isinstance(value, np.ndarray):
        owner = _owner_of(value)
        place = locate(owner, value) if owner is not None else None
        return owner, place[0] if place else None
    if isinstance(value, mujoco.MjModel | mujoco.MjData):
        return value, None
    is_part = isinstance(value, mujoco.MjOption) or NAMED_VIEW.fullmatch(type(value).__name__)
    return (_holder_of(value) if is_part else None), None


def _holder_of(part: object) -> Any:
    fields = (getattr(part, name) for name in dir(part) if name[0] != "_")
    return next(filter(None, (_owner_of(field) for field in fields if isinstance(field, np.ndarray))), None)


def _find_view(array: np.ndarray) -> View | None:
    if (owner := _owner_of(array)) is None or (place := locate(owner, array)) is None:
        return None
    return View(owner, (saved_view, (owner, *place, array.shape, array.strides, array.dtype.str)))


table.view_finders.append(_find_view)


@saves("mujoco.MjModel", "mujoco.MjData", costly=True)
def _reduce_without_source(value: mujoco.MjModel | mujoco.MjData) -> Reduction | None:
    """A model that no env has compiled takes MuJoCo's own pickle, which is exact within one version of it."""
    track(value)
    is_extra_data = isinstance(value, mujoco.MjData) and table.lender_of(value.model)
    return reduce_data(value.model, value) if is_extra_data else None


@saves("mujoco.MjOption", "mujoco.MjStatistic", "mujoco.MjVisual")
def _reduce_struct(struct: Any) -> Reduction | None:
    name, field = {"MjOption": ("opt", "gravity"), "MjStatistic": ("stat", "center")}.get(
        type(struct).__name__, ("vis", "rgba.fog")
    )
    owner = _owner_of(operator.attrgetter(field)(struct))
    return (getattr, (owner, name)) if owner is not None and getattr(owner, name) is struct else None


@saves(*(f"mujoco.{name}" for name in NAMED_VIEWS))
def _reduce_element(element: Any) -> Reduction | None:
    """For `data.body("torso")` and its like."""
    owner = _holder_of(element)
    kind = NAMED_VIEW.sub(r"\2", type(element).__name__).lower()
    return None if owner is None else (saved_element, (owner, kind, element.id))


@saves("mujoco.Renderer")
def _reduce_renderer(renderer: Any) -> Reduction:
    return DeferredRenderer, (renderer.model, renderer.height, renderer.width)


class DeferredRenderer:
    """A user's `mujoco.Renderer` after a load: it is made again when it is first used."""

    def __init__(self, model: mujoco.MjModel, height: int, width: int) -> None:
        self.model, self.height, self.width = model, height, width

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if "_real" not in vars(self):
            self._real = mujoco.Renderer(self.model, self.height, self.width)
        return getattr(self._real, name)

    def __reduce__(self) -> Reduction:
        return _reduce_renderer(self)


def saved_data(model: mujoco.MjModel, saved: dict[str, Any]) -> mujoco.MjData:
    """The data that `state.capture` has described."""
    data = models.make_data(model)
    state.restore(model, data, saved)
    return data


def saved_view(
    owner: object, name: str, offset: int, shape: tuple[int, ...], strides: tuple[int, ...], dtype: str
) -> np.ndarray:
    """A view into the field `name` of a model or data."""
    return np.ndarray(shape, dtype, operator.attrgetter(name)(owner), offset, strides)


def saved_element(owner: object, kind: str, index: int) -> object:
    """A named element of a model or data."""
    return getattr(owner, kind)(index)
