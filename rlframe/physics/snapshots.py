"""The fields of a model as they are at one moment, to see later whether any has changed, or to put them back."""

import functools
import operator
from collections.abc import Collection, Sequence
from typing import NamedTuple

import mujoco
import numpy as np
import xxhash

from rlframe.physics.callbacks import callbacks_suspended
from rlframe.physics.internals import CONSTANT_INPUTS

ASSET_BYTES = 1 << 16  # A field of this size counts as an asset: it is hashed, not copied, and looked at less often.
STRUCTS = ("opt", "stat", "vis.global_", "vis.headlight", "vis.map", "vis.quality", "vis.rgba", "vis.scale")
MESHES = ("mesh_", "bvh_")

sizes_of = operator.attrgetter(
    *(name for name in dir(mujoco.MjModel) if name.startswith("n") and not name.startswith(("name", "numeric")))
)
"""Gives a model's sizes. Models of equal sizes have fields of equal shapes."""


class Fields(NamedTuple):
    """The names of a model's fields that hold anything."""

    numbers: tuple[str, ...]
    arrays: tuple[str, ...]
    assets: tuple[str, ...]


def empty_model() -> mujoco.MjModel:
    """A model of nothing, from which to learn the names of fields."""
    with callbacks_suspended():
        return mujoco.MjModel.from_xml_string("<mujoco/>")


@functools.cache
def field_names() -> tuple[str, ...]:
    """Every field of a model that can be edited, with dots for those in `opt`, `stat` and `vis`."""
    model = empty_model()
    names = [name for name in dir(model) if isinstance(getattr(model, name), np.ndarray) or name.startswith("flg_")]
    for struct in STRUCTS:
        owner = operator.attrgetter(struct)(model)
        names += [f"{struct}.{name}" for name in dir(owner) if name[0] != "_" and not callable(getattr(owner, name))]
    return tuple(name for name in names if name[0] != "_")


def set_field(model: mujoco.MjModel, name: str, value: object) -> None:
    """Write one of the `field_names`."""
    struct, _, field = name.rpartition(".")
    owner = operator.attrgetter(struct)(model) if struct else model
    if isinstance(value, np.ndarray) and value.ndim:
        getattr(owner, field)[: len(value)] = value  # A batch's model may have more sensors.
    else:
        setattr(owner, field, value)


_fields_by_sizes: dict[tuple[int, ...], Fields] = {}


def fields_of(model: mujoco.MjModel) -> Fields:
    """The fields of `model`. Models of equal sizes give the very same object."""
    if (sizes := sizes_of(model)) not in _fields_by_sizes:
        found = dict(zip(field_names(), _read(model, field_names()), strict=True))
        arrays = {name: value.nbytes for name, value in found.items() if isinstance(value, np.ndarray)}
        _fields_by_sizes[sizes] = Fields(
            tuple(name for name in found if name not in arrays),
            tuple(name for name, size in arrays.items() if 0 < size < ASSET_BYTES),
            tuple(name for name, size in arrays.items() if size >= ASSET_BYTES),
        )
    return _fields_by_sizes[sizes]


def constant_inputs_of(model: mujoco.MjModel) -> list[object]:
    """The values of all fields from which `mj_setConst` derives others."""
    numbers, arrays = _constant_inputs()
    return [*_read(model, numbers), *map(np.ndarray.tobytes, _read(model, arrays))]


@functools.cache
def _constant_inputs() -> tuple[tuple[str, ...], tuple[str, ...]]:
    names = tuple(name for name in field_names() if name in CONSTANT_INPUTS or name.startswith("opt."))
    numbers = fields_of(empty_model()).numbers
    return tuple(name for name in names if name in numbers), tuple(name for name in names if name not in numbers)


def _read(model: mujoco.MjModel, names: tuple[str, ...]) -> Sequence[np.ndarray]:
    return _reader(names)(model)


_reader = functools.lru_cache(maxsize=64)(lambda names: operator.attrgetter(*names))


class ModelSnapshot:
    """All of `model` as it is now, but for the fields `varying`, in which a later one may differ."""

    def __init__(self, model: mujoco.MjModel, varying: Collection[str] = ()) -> None:
        self._fields = fields_of(model)
        self._numbers, self._arrays, assets = (
            tuple(name for name in names if name not in varying) for names in self._fields
        )
        self._contents = self._contents_of(model)
        self._digests = {name: xxhash.xxh3_128_digest(getattr(model, name)) for name in assets}

    def changed(self, model: mujoco.MjModel, *, assets: bool = True, meshes: bool = True) -> list[str]:
        """The fields in which `model` differs, or ["structure"]. Assets take long, and meshes longest."""
        if fields_of(model) is not self._fields:
            return ["structure"]
        found = []
        if (contents := self._contents_of(model)) != self._contents:
            pairs = zip((*self._numbers, *self._arrays), contents, self._contents, strict=True)
            found = [name for name, now, then in pairs if now != then and (now == now or then == then)]
        for name, digest in self._digests.items() if assets else ():
            if (meshes or not name.startswith(MESHES)) and xxhash.xxh3_128_digest(getattr(model, name)) != digest:
                found.append(name)
        return found

    def restore(self, model: mujoco.MjModel) -> None:
        """Put back all that has changed in `model`, but for its assets."""
        if changed := self.changed(model, assets=False):
            saved = dict(zip((*self._numbers, *self._arrays), self._contents, strict=True))
            for name in changed:
                present, value = operator.attrgetter(name)(model), saved[name]
                if isinstance(value, bytes):
                    value = np.frombuffer(value, present.dtype).reshape(present.shape)
                set_field(model, name, value)

    def _contents_of(self, model: mujoco.MjModel) -> list[object]:
        return [*_read(model, self._numbers), *map(np.ndarray.tobytes, _read(model, self._arrays))]
