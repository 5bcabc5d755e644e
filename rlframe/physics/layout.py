"""A model as memory, for comparing and resetting models in microseconds. Going by fields takes a millisecond."""

import contextlib
import contextvars
import copy
import ctypes
import functools
import operator
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import mujoco
import numpy as np
import xxhash

from rlframe.physics.callbacks import callbacks_suspended

ASSET_BYTES = 1 << 16  # A field of this size counts as an asset, and is looked at less often.
_MESHES = ("mesh_", "bvh_")
STRUCTS = ("opt", "stat", "vis.global_", "vis.headlight", "vis.map", "vis.quality", "vis.rgba", "vis.scale")
_memcmp = ctypes.CDLL(None).memcmp
_SIZES = [name for name in dir(mujoco.MjModel) if name.startswith("n") and not name.startswith(("name", "numeric"))]


class Span(NamedTuple):
    """Bytes of a model. Those of its arrays are counted from `body_parentid`, which is never empty."""

    start: int
    stop: int
    name: str = ""

    def of(self, origin: int) -> Any:
        """These bytes, counted from the address `origin`, as a ctypes array."""
        return (ctypes.c_char * (self.stop - self.start)).from_address(origin + self.start)


_layouts: dict[tuple[int, ...], list[Span]] = {}


def spans(model: mujoco.MjModel) -> list[Span]:
    """Where each array of `model` lies, in order. Models of the same sizes give the same list."""
    sizes = tuple(getattr(model, name) for name in _SIZES)
    if sizes not in _layouts:
        fields = {name: getattr(model, name) for name in dir(model) if name[0] != "_"}
        starts = {n: f.ctypes.data - _origin(model) for n, f in fields.items() if isinstance(f, np.ndarray) and f.size}
        _layouts[sizes] = sorted(Span(start, start + fields[name].nbytes, name) for name, start in starts.items())
    return _layouts[sizes]


def has_assets(model: mujoco.MjModel) -> bool:
    """Whether `model` is large enough for copies of it to matter."""
    return any(map(_is_asset, spans(model)))


def all_but_assets(model: mujoco.MjModel) -> set[str]:
    """The names of the fields that are no assets."""
    return {*struct_fields(), *(span.name for span in spans(model) if not _is_asset(span))}


def _origin(model: mujoco.MjModel) -> int:
    return model.body_parentid.ctypes.data


def _is_asset(span: Span) -> bool:
    return span.stop - span.start >= ASSET_BYTES


def _runs(fields: list[Span], leaving_out: Collection[str]) -> list[Span]:
    """The fields that are neither assets nor left out, with neighbours joined."""
    runs, joins = list[Span](), False
    for span in fields:
        if _is_asset(span) or span.name in leaving_out:
            joins = False
        else:
            runs.append(Span(runs.pop().start if joins else span.start, span.stop))
            joins = True
    return runs


@functools.cache
def _struct_spans() -> list[Span]:
    """Where the fields of `opt`, `vis` and `stat` lie, counted from a model's own address."""
    with callbacks_suspended():
        model = mujoco.MjModel.from_xml_string("<mujoco/>")
    head = np.frombuffer(Span(0, model.stat.center.ctypes.data + 24 - model._address).of(model._address), np.uint8)
    found = []
    for struct in STRUCTS:
        owner = operator.attrgetter(struct)(model)
        for name in (name for name in dir(owner) if name[0] != "_" and not callable(getattr(owner, name))):
            # Numbers have no address, so see which bytes change between two values that share none.
            other = 1 / 3 if np.asarray(getattr(owner, name)).dtype.kind == "f" else -1
            _fill(owner, name, 0)
            before = head.copy()
            _fill(owner, name, other)
            changed = np.flatnonzero(head != before)
            found.append(Span(int(changed[0]), int(changed[-1]) + 1, f"{struct}.{name}"))
    return sorted(found)


def _fill(struct: object, name: str, value: float) -> None:
    setattr(struct, name, np.full_like(old, value) if isinstance(old := getattr(struct, name), np.ndarray) else value)


def struct_fields() -> list[str]:
    """The names of the fields in `opt`, `vis` and `stat`, with dots."""
    return [span.name for span in _struct_spans()]


def are_identical(one: mujoco.MjModel, other: mujoco.MjModel) -> bool:
    """True only if two models are equal. Padding could make it False for equal ones."""
    head = Span(0, _struct_spans()[-1].stop)  # Sizes, flags and structs.
    if head.of(one._address).raw != head.of(other._address).raw:
        return False
    whole = Span(spans(one)[0].start, spans(one)[-1].stop)
    return not _memcmp(whole.of(_origin(one)), whole.of(_origin(other)), ctypes.c_size_t(whole.stop - whole.start))


class _Region:
    """Some of the `fields` that lie around the address `origin`, as they are now."""

    def __init__(self, origin: int, fields: list[Span], leaving_out: Collection[str]) -> None:
        self.origin, self.fields, self.runs = origin, fields, _runs(fields, leaving_out)
        self.memory = [run.of(origin) for run in self.runs]
        self.contents = [memory.raw for memory in self.memory]

    def changed_field(self, origin: int) -> str | None:
        found = [memory.raw for memory in (self.memory if origin == self.origin else (r.of(origin) for r in self.runs))]
        for run, then, now in zip(self.runs, self.contents, found, strict=True) if found != self.contents else ():
            for span in self.fields:
                place = slice(span.start - run.start, span.stop - run.start)
                if run.start <= span.start < run.stop and then[place] != now[place]:
                    return span.name
        return None


class ModelSnapshot:
    """All of a model as it is now, but for the fields `varying`, in which a later one may differ."""

    def __init__(self, model: mujoco.MjModel, varying: Collection[str] = ()) -> None:
        self._model, self._fields = model, spans(model)
        self._arrays = _Region(_origin(model), self._fields, varying)
        self._structs = _Region(model._address, _struct_spans(), varying)
        assets = (span for span in self._fields if _is_asset(span) and span.name not in varying)
        self._assets = {span: xxhash.xxh3_64_digest(span.of(_origin(model))) for span in assets}

    def changed_field(self, model: mujoco.MjModel, *, assets: bool, meshes: bool = True) -> str | None:
        """The first field in which `model` differs. Assets are compared on request, with or without meshes."""
        if model is not self._model and spans(model) is not self._fields:
            return "structure"
        origin = self._arrays.origin if model is self._model else _origin(model)
        if name := self._arrays.changed_field(origin) or self._structs.changed_field(model._address):
            return name
        for span, digest in self._assets.items() if assets else ():
            if (meshes or not span.name.startswith(_MESHES)) and xxhash.xxh3_64_digest(span.of(origin)) != digest:
                return span.name
        return None


_spares: contextvars.ContextVar[dict[int, mujoco.MjModel] | None] = contextvars.ContextVar("spares", default=None)


@contextlib.contextmanager
def recycling() -> Iterator[dict[int, mujoco.MjModel]]:
    """In the block, `own_copy` takes over a model that has been put into the dict, under the id of its original.

    That spares copying the assets. The caller must find out for itself whether anything has edited those.
    """
    spares: dict[int, mujoco.MjModel] = {}
    token = _spares.set(spares)
    try:
        yield spares
    finally:
        _spares.reset(token)


def own_copy(original: mujoco.MjModel) -> mujoco.MjModel:
    """A model like `original` that the caller may edit."""
    spare = (_spares.get() or {}).pop(id(original), None)
    if spare is None:
        return copy.copy(original)
    for run in _runs(spans(original), ()):
        run.of(_origin(spare)).raw = run.of(_origin(original)).raw
    ctypes.memmove(spare._address, original._address, _struct_spans()[-1].stop)
    return spare
