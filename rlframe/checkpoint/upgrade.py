"""Loading what another Python, or other versions of the packages, have saved.

The saved copy of a script's class holds the insides of other code: NumPy's type aliases, `typing`'s objects, a
dataclass's fields. An upgrade changes those. But the running script usually has the class itself, and the copy is
thrown away. So what fails inside such a copy is an error only if the loaded object turns out to need it.

This is the one module that uses the private parts of `pickle`: only its unpickler in Python can go on after a failure.
"""

import gc
import logging
import pickle
import queue
import types
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np

from rlframe.checkpoint import scripts
from rlframe.checkpoint.errors import CheckpointError
from rlframe.checkpoint.unpickling import Loading
from rlframe.serializable import graph
from rlframe.serializable.table import ATOMS

Operation = Callable[[Any], None]


class Lost:
    """Takes the place of what could not be loaded."""

    def __init__(self, error: Exception) -> None:
        self.error = error

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        raise self.error

    def _ignore(self, *args: object) -> None:
        pass

    __setstate__ = __setitem__ = append = extend = add = _ignore


def _forgiving(opcode: bytes, operands: int) -> Operation:
    """The operation `opcode`, which takes that many values from the stack and leaves one."""
    operation: Operation = pickle._Unpickler.dispatch[opcode[0]]

    def run(self: "UpgradeUnpickler") -> None:
        if not self.depth:
            return operation(self)
        rest, given = len(self.stack) - operands, self.stack[-operands:]
        try:
            operation(self)
        except (MemoryError, Warning):
            raise
        except Exception as error:
            result = given[0] if opcode == pickle.BUILD else Lost(error)
            self.stack[rest:] = [result]
            self.note_broken(result, error)
            if opcode == pickle.REDUCE and given[1]:  # It may have been a call that fills its first argument.
                self.note_broken(given[1][0], error)

    return run


_forgiving_build = _forgiving(pickle.BUILD, 2)


def _build(self: "UpgradeUnpickler") -> None:
    _forgiving_build(self)
    if isinstance(built := self.stack[-1], queue.Queue) and hasattr(built, "shutdown"):
        vars(built).setdefault("is_shutdown", False)  # New in Python 3.13.


class UpgradeUnpickler(Loading, pickle._Unpickler):
    """Python's unpickler in Python, which unlike the fast one can go on after an operation has failed."""

    stack: list[Any]

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.depth = 0  # Of the scripts' definitions that are being read.
        self.copies: dict[int, object] = {}  # Those that the running script does not have.
        self.broken: dict[int, tuple[object, Exception]] = {}

    def load(self) -> Any:
        loaded = super().load()
        for part in graph.walk(loaded, self._needed_by) if self.broken else ():
            if id(part) in self.broken:
                error = self.broken[id(part)][1]
                raise CheckpointError(
                    f"{self.path} holds a copy of a script's class or function, which does not load with these "
                    f"versions: {error}. Load it in a script that defines the same name, or with the old versions."
                ) from error
        return loaded

    def note_broken(self, value: object, error: Exception) -> None:
        if type(value) not in ATOMS and not self._is_the_programs(value):
            self.broken.setdefault(id(value), (value, error))

    def _bind_definition(self, name: str | None, *saved_copy: Any) -> object:
        self.depth += 1
        found = super()._bind_definition(name, *saved_copy)
        if not scripts.is_complete(found):
            self.copies[id(found)] = found
        return found

    def _fill_definition(self, definition: object, saved: Any) -> None:
        self.depth -= 1
        super()._fill_definition(definition, saved)

    def _is_the_programs(self, value: object) -> bool:
        """Whether `value` was here before the load."""
        is_named = graph.is_definition(value) or issubclass(type(value), types.ModuleType | logging.Logger)
        return is_named and id(value) not in self.copies

    def _needed_by(self, value: object) -> Iterator[object]:
        """The loaded objects that `value` refers to, other than through annotations."""
        return (part for part in _parts(value) if not self._is_the_programs(part))

    dispatch = {
        **pickle._Unpickler.dispatch,
        pickle.STACK_GLOBAL[0]: _forgiving(pickle.STACK_GLOBAL, 2),
        pickle.REDUCE[0]: _forgiving(pickle.REDUCE, 2),
        pickle.NEWOBJ[0]: _forgiving(pickle.NEWOBJ, 2),
        pickle.NEWOBJ_EX[0]: _forgiving(pickle.NEWOBJ_EX, 3),
        pickle.BUILD[0]: _build,
    }


def _parts(value: Any) -> list[object]:
    if issubclass(type(value), type):
        return [*value.__bases__, *(part for name, part in vars(value).items() if not name.startswith("__annot"))]
    if type(value) is types.FunctionType:
        used = [value.__globals__.get(name) for name in scripts.global_names(value.__code__)]
        return [*used, *graph.captured(value).values(), value.__defaults__, value.__kwdefaults__, vars(value)]
    if type(value) is np.ndarray and value.dtype == object:
        return list(value.flat)
    return gc.get_referents(value)
