"""Noticing when a user's hooks change what the members of a native batch share, and would each have on their own."""

import ctypes
import functools
import inspect
import io
import pickle
import random
import sys
import threading
import types
from collections.abc import Collection
from typing import Any

import mujoco
import numpy as np
import xxhash
from numpy.random.mtrand import get_bit_generator

from rlframe.engine import sameness
from rlframe.engine.plan import Plan
from rlframe.env.base import cached
from rlframe.physics import models
from rlframe.physics.layout import ModelSnapshot
from rlframe.physics.protocol import NotNative
from rlframe.serializable import table
from rlframe.spaces import Space

SMALL_BYTES = 1 << 13  # An attribute up to this size is compared after every step.
THOROUGH_EVERY = 128  # Larger ones and the model's assets, at this interval, more often at first, and before a save.
SOURCES = ("np.random", "the module random", "PyTorch")
_TORCH_DRAWS = {"rand", "randn", "randint", "rand_like", "randn_like", "randperm", "bernoulli", "multinomial"}
_MT19937_POSITION = 624 * 4  # Its offset in NumPy's state, after the words.


class Watch:
    """Knows what `task` shares, as it is now. `check` raises NotNative once that has changed."""

    def __init__(self, task: Any, plan: Plan) -> None:
        self.task, self.own = task, {*sameness.OWN_TO_EACH, *plan.per_member}
        self.model = ModelSnapshot(task._sim.model, models.following_from(plan.rules.varying))
        self.checks = 0
        self.outside = {id(value) for value in sameness.shared_arguments(task)} | {id(task)}
        self.sampler = self._sampler_state()
        self._note_attributes()

    def _note_attributes(self) -> None:
        self.known = {name: value for name, value in vars(self.task).items() if name not in self.own}
        self.count = len(vars(self.task))
        self.arrays: list[np.ndarray] = []  # Views come last: one cannot be unlocked before its base.
        self.small: dict[str, bytes] = {}
        self.large: dict[str, bytes] = {}
        for name, value in self.known.items():
            if type(value) is np.ndarray and not value.dtype.hasobject:
                if value.flags.writeable and table.view_of(value) is None:  # A view of the model is watched with that.
                    self.arrays.insert(0 if value.base is None else len(self.arrays), value)
            elif not self._is_fixed(value):
                content = self._content(value)
                (self.small if len(content) <= SMALL_BYTES else self.large)[name] = xxhash.xxh3_64_digest(content)

    def lock_arrays(self, locked: bool) -> None:
        """Make the task's arrays read-only, or undo that. They may be the program's too, so only while hooks run."""
        for array in self.arrays:
            array.setflags(write=not locked)

    def check(self, *, thorough: bool = False) -> None:
        self.checks += 1
        thorough = thorough or not self.checks % THOROUGH_EVERY or not self.checks & (self.checks - 1)
        attributes = vars(self.task)
        if len(attributes) != self.count or any(attributes.get(name) is not v for name, v in self.known.items()):
            self._check_assignments()
        for name, digest in (self.small | self.large if thorough else self.small).items():
            if xxhash.xxh3_64_digest(self._content(attributes[name])) != digest:
                raise _changed(name)
        if field := self.model.changed_field(self.task._sim.model, assets=thorough):
            raise NotNative(
                f"its hooks change model.{field}, which the members would share. List it in per_member_model"
            )
        if self._sampler_state() != self.sampler:
            raise NotNative("a hook samples a space, whose stream the members would share. Use rng or self.member_rng")

    def _check_assignments(self) -> None:
        attributes = vars(self.task)
        for name in (attributes.keys() | self.known.keys()) - self.own:
            is_cache = isinstance(getattr(type(self.task), name, None), cached | functools.cached_property)
            if name in self.known and name in attributes:
                if not sameness.same(attributes[name], self.known[name]):
                    raise _changed(name)
            elif not is_cache:
                raise _changed(name)
        self._note_attributes()

    def _sampler_state(self) -> object:
        return getattr(getattr(self.task._space_rng, "bit_generator", None), "state", None)

    def _is_fixed(self, value: object) -> bool:
        if type(value) in (tuple, frozenset):
            return all(map(self._is_fixed, value))  # type: ignore[call-overload]
        is_atom = type(value) in table.ATOMS and not isinstance(value, np.random.Generator)
        return is_atom or id(value) in self.outside or isinstance(value, np.generic | slice | Space)

    def _content(self, value: object) -> bytes:
        file = io.BytesIO()
        _Digester(file, self.outside).dump(value)
        return file.getvalue()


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
            return obj.__reduce_ex__(5)
        except Exception:
            return int, (id(obj),)


def _changed(name: str) -> NotNative:
    return NotNative(f"its hooks change {name}, which the members would share. List it in per_member")


def global_marks(*, torch_only: bool = False) -> tuple[bytes, ...]:
    """Values that change when np.random, random or PyTorch draws. Their own `get_state` would take 30 microseconds."""
    generator = getattr(sys.modules.get("torch"), "default_generator", None)
    torch = generator.get_state().numpy().tobytes()[:40] if generator else b""
    if torch_only:
        return b"", b"", torch
    numpy = get_bit_generator()
    if type(numpy) is np.random.MT19937:
        start = numpy.ctypes.state_address
        own = ctypes.string_at(start, 4) + ctypes.string_at(start + _MT19937_POSITION, 4)
    else:
        own = repr(numpy.state).encode()
    python = ctypes.string_at(id(random._inst) + object.__basicsize__, 8)  # Its position and first word.
    return own, python, torch


class GlobalDraws:
    """Notices that the global random sources have moved, and blames the hooks if no other thread could have done it."""

    def __init__(self) -> None:
        self.are_in_doubt = False  # Whether another thread could. The batch must then find out who draws.

    def mark(self) -> None:
        self._marks = global_marks(torch_only=self.are_in_doubt)
        self._threads = threading.active_count()

    def check(self, cls: type) -> None:
        """Raise NotNative if the hooks of `cls` have drawn since `mark`."""
        if (now := global_marks(torch_only=not self._marks[0])) == self._marks:
            return
        is_alone = self._threads == threading.active_count() == 1
        for source, then, mark in zip(SOURCES, self._marks, now, strict=True):
            if then and then != mark:
                if is_alone or _names_source(cls, source):
                    raise drawn_from(source)
                self.are_in_doubt = self.are_in_doubt or source != "PyTorch"


def drawn_from(source: str) -> NotNative:
    """The refusal for a hook that draws from one of the `SOURCES`."""
    return NotNative(f"a hook draws from {source} for all members at once. Use self.member_rng")


def _names_source(cls: type, source: str) -> bool:
    hooks = ("before_physics", "reward_terms", "after_reward", "observe", "is_done", "diagnostics")
    functions = [vars(base).get(name) for base in cls.__mro__ for name in hooks]
    used = [{*function.__code__.co_names} for function in functions if inspect.isfunction(function)]
    if source == "PyTorch":
        return any("torch" in names and names & _TORCH_DRAWS for names in used)
    return any("random" in names and "member_rng" not in names for names in used)
