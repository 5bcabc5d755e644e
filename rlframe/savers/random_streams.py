"""The global random generators, which objects hold without knowing: in `np.random.normal`, or a SciPy distribution."""

import contextlib
import contextvars
import copy
import operator
import pkgutil
import random
import sys
import types
from collections.abc import Iterator
from importlib import import_module
from typing import Any

from rlframe.core.randomness import capture_global_state, restore_global_state
from rlframe.serializable.table import Reduction, saves

PLACES = {"random": "_inst", "numpy": "random.mtrand._rand", "torch": "default_generator"}

_rejoined = contextvars.ContextVar("rejoined", default=False)
_is_worker = False


@saves("random.Random", "numpy.RandomState", "torch.Generator", everywhere=False)
def _reduce_generator(generator: object) -> Reduction | None:
    library = _library_whose_global(generator)
    if library is None:
        return None
    if _is_worker:
        return pkgutil.resolve_name, (f"{library}:{PLACES[library]}",)
    return global_generator, (library, copy.copy(generator))


def become_worker() -> None:
    """From now on, a global generator that comes to this process or leaves it is the receiver's, in its own state.

    Inside a member of a batch that is the member's stream, which travels with the member.
    """
    global _is_worker
    _is_worker = True


def is_global_generator(value: object) -> bool:
    """Whether `value` is the generator behind `random`, `np.random` or `torch.rand`."""
    return _library_whose_global(value) is not None


def _library_whose_global(generator: object) -> str | None:
    library = str(type(generator).__module__).partition(".")[0]
    is_global = library in PLACES and generator is operator.attrgetter(PLACES[library])(sys.modules[library])
    return library if is_global else None


@saves("builtins.method", "builtins.builtin_function_or_method", everywhere=False)
def _reduce_method(method: types.MethodType | types.BuiltinMethodType) -> Reduction | None:
    """`np.random.normal` stays that function. With a copy, every member of a batch would draw the same numbers."""
    library = _library_whose_global(method.__self__)
    return None if library is None else (pkgutil.resolve_name, (f"{library}:{PLACES[library]}.{method.__name__}",))


def global_generator(library: str, saved_copy: Any) -> object:
    """This process's global generator of `library` within `rejoined` and in a worker, and elsewhere the copy."""
    if not _rejoined.get():
        return pkgutil.resolve_name(f"{library}:{PLACES[library]}") if _is_worker else saved_copy
    # Its holders may look at its state while they load.
    if library == "numpy":
        restore_global_state(capture_global_state() | {"numpy": saved_copy.get_state(legacy=False)})
    elif library == "random":
        random.setstate(saved_copy.getstate())
    return operator.attrgetter(PLACES[library])(import_module(library))


@contextlib.contextmanager
def rejoined() -> Iterator[None]:
    """For a load after which the global random states are restored. The block may change them."""
    token = _rejoined.set(True)
    try:
        yield
    finally:
        _rejoined.reset(token)
