"""A record of all that an object holds, by path, which another process can compare with its own.

It does not use `graph.walk`: a check that shared the leaves and the parts of saving would share its blind spots.
"""

import collections
import contextlib
import dataclasses
import functools
import inspect
import weakref
from collections.abc import Iterator

import numpy as np
from numpy.lib.array_utils import byte_bounds

from rlframe.core.randomness import global_state_kept
from rlframe.savers.views import behind
from rlframe.serializable.arguments import ARGS, KWARGS
from rlframe.testing import parts
from rlframe.testing.library_parts import compiled_parts, rule_for

MAX_PATH = 400  # Characters. The middle of a longer path is replaced by its digest.
SAME_OBJECT = "the same object as "
SHARED_MEMORY = ", which shares memory with "
SAVING_METHODS = ("__getstate__", "__setstate__", "__reduce__", "__reduce_ex__")
SETS = (set, frozenset, weakref.WeakSet)


@dataclasses.dataclass
class Snapshot:
    texts: dict[str, str] = dataclasses.field(default_factory=dict)
    """What lies at each path, nearest to the root first. Large values are there as digests."""

    saved_by: dict[str, str] = dataclasses.field(default_factory=dict)
    """For the objects whose class has saving code of its own, the name of that method."""


class Walk:
    """Visits all that `root` holds, breadth first, so that an object is known by its shortest path."""

    def __init__(self, root: object, ignore: frozenset[str]) -> None:
        self.snapshot = Snapshot()
        self._ignore = ignore
        self._seen: dict[int, tuple[str, object]] = {}  # Holds each object, so that its id is not used again.
        self._arrays: list[tuple[str, np.ndarray]] = []
        self._waiting = collections.deque([(type(root).__name__, root)])
        self._sets: collections.deque[tuple[str, list[object]]] = collections.deque()
        self._arguments: list[tuple[str, object]] = []
        self._in_arguments = False
        with global_state_kept():
            while self._waiting or self._sets or self._arguments:
                if self._waiting:
                    self._visit(*self._waiting.popleft())
                elif self._sets:
                    self._open_set(*self._sets.popleft())
                else:  # Constructors' recorded arguments come last: a value is better known by an attribute.
                    self._waiting.extend(self._arguments)
                    self._arguments, self._in_arguments = [], True
        for path, other in _sharing_memory(self._arrays):
            self.snapshot.texts[path] += SHARED_MEMORY + other

    def _visit(self, path: str, value: object) -> None:
        texts = self.snapshot.texts
        if type(value) in weakref.ProxyTypes:
            with contextlib.suppress(ReferenceError, AttributeError):
                value = behind(value)
        if (text := parts.scalar_text(value)) is not None:
            texts[path] = text
            return
        if self._in_arguments and isinstance(value, np.ndarray) and not value.dtype.hasobject:
            texts[path] = parts.array_text(np.asarray(value))  # A mere record: what it shares does not matter.
            return
        if id(value) in self._seen:
            texts[path] = self._seen[id(value)][0]
            return
        found = self._parts(path, value)
        texts[path] = found.text
        if found.mutable:
            self._seen[id(value)] = SAME_OBJECT + path, value
        elif callable(value) and not hasattr(value, "__self__"):  # A function's closure may lead back to it.
            self._seen[id(value)] = found.text, value
        if found.memory is not None and found.memory.size:
            self._arrays.append((path, found.memory))
        if method := _own_saving_method(type(value)):  # type: ignore[arg-type]
            self.snapshot.saved_by[path] = method
        for step, child in found.children.items():
            if not (step[0] == "." and step[1:] in self._ignore):
                queue = self._arguments if step[1:] in (ARGS, KWARGS) else self._waiting
                queue.append((_shortened(path + step), child))

    def _parts(self, path: str, value: object) -> parts.Parts:
        if rule := rule_for(type(value)):  # type: ignore[arg-type]
            return rule(value)
        if not isinstance(value, SETS):
            return compiled_parts(value) or parts.python_parts(value, self._ignore)
        self._sets.append((path, list(value)))
        return parts.Parts(f"a {type(value).__name__} of {len(value)}", mutable=not isinstance(value, frozenset))

    def _open_set(self, path: str, items: list[object]) -> None:
        """A set's order differs by process. Sets come late, when most of their objects have a path to sort by."""

        def label(item: object) -> str:
            if id(item) in self._seen:
                return self._seen[id(item)][0]
            children = item if isinstance(item, tuple) else parts.dotted(parts.attributes(item)).values()
            inner = (label(c) if isinstance(item, tuple) else parts.plain_text(c) for c in children)
            return parts.plain_text(item) or f"{type(item).__name__}{list(inner)}"

        self._waiting.append((_shortened(f"{path}.sorted()"), sorted(items, key=label)))


def _shortened(path: str) -> str:
    if len(path) <= MAX_PATH:
        return path
    return f"{path[: MAX_PATH // 4]}...({parts.digest(path.encode())})...{path[-MAX_PATH // 4 :]}"


@functools.lru_cache(maxsize=1024)
def _own_saving_method(cls: type) -> str | None:
    for base in cls.__mro__[:-1]:
        if parts.library_of(base) not in ("rlframe", "collections", "numpy", "torch", "random"):
            for name in SAVING_METHODS:
                if inspect.isfunction(vars(base).get(name)):
                    return f"{base.__name__}.{name}"
    return None


def _sharing_memory(arrays: list[tuple[str, np.ndarray]]) -> Iterator[tuple[str, str]]:
    """The path of each array that overlaps others, with that of the first one in its group."""
    paths, views = zip(*arrays, strict=True) if arrays else ((), ())
    leaders = list(range(len(views)))

    def leader(index: int) -> int:
        while leaders[index] != index:
            leaders[index] = leaders[leaders[index]]
            index = leaders[index]
        return index

    reaching: list[tuple[int, int]] = []  # The ends and indices of the arrays that may reach the next one.
    for (start, end), index in sorted((byte_bounds(view), index) for index, view in enumerate(views)):
        reaching = [entry for entry in reaching if entry[0] > start]
        for _, other in reaching:
            first, second = sorted((leader(index), leader(other)))
            if first != second and np.shares_memory(views[index], views[other]):
                leaders[second] = first
        reaching.append((end, index))
    return ((path, paths[leader(index)]) for index, path in enumerate(paths) if leader(index) != index)
