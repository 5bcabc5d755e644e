"""Copies that are as exact as a checkpoint, which `deepcopy` is not: it turns views into arrays of their own."""

import io
import pickle
import types
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from rlframe.checkpoint.pickling import GraphPickler
from rlframe.checkpoint.sharing import Blocks
from rlframe.serializable import graph

T = TypeVar("T")


def _kept(index: int) -> object:
    """Names an object that the copy shares with the original. The unpickler has its own function in this place."""


class _Copier(GraphPickler):
    """Shares classes, modules and the code and globals of functions. What a closure has captured is copied."""

    def __init__(self, blocks: Blocks | None = None, owners: Iterable[int] = ()) -> None:
        super().__init__(blocks, owners)
        self.kept: list[object] = []
        self._shells: set[int] = set()

    def reducer_override(self, obj: Any) -> Any:
        if obj is _kept:
            return NotImplemented
        if (
            type(obj) is types.FunctionType
            and obj.__closure__
            and not (graph.has_a_name(obj) or id(obj) in self._shells)
        ):
            self._shells.add(id(shell := graph.with_empty_cells(obj)))
            return graph.with_empty_cells, (shell,), graph.captured(obj), None, None, graph.fill_cells
        if issubclass(type(obj), type | types.FunctionType | types.ModuleType):
            self.kept.append(obj)
            return _kept, (len(self.kept) - 1,)
        return super().reducer_override(obj)


def exact_copy(obj: T, in_place_of: Mapping[int, object] | None = None) -> T:
    """A copy of `obj` that goes on as a loaded one would. For a part whose id is a key, it has that value."""
    given = in_place_of or {}

    class Replacing(_Copier):
        def __init__(self, blocks: Blocks | None = None, owners: Iterable[int] = ()) -> None:
            super().__init__(blocks, [*owners, *given])  # So that views into a replaced part lead into the new one.

        def persistent_id(self, part: object) -> int | None:
            return id(part) if id(part) in given else None

    copier = (Replacing if given else _Copier).run(obj, obj)

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> object:
            return copier.kept.__getitem__ if module == __name__ else super().find_class(module, name)

        def persistent_load(self, key: int) -> object:
            return given[key]

    return Unpickler(io.BytesIO(b"".join(copier.pieces))).load()
