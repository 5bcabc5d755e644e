"""Classes and functions that a script defines: saved by value, and bound on load to the running script's own.

cloudpickle alone would ignore a fix made to the script, and would overwrite the attributes of a live class.
"""

import dis
import enum
import inspect
import sys
import types
import warnings
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from rlframe.checkpoint.saver_pickler import Discard, SaverPickler
from rlframe.core.checks import warn
from rlframe.savers.calls import Call
from rlframe.serializable.graph import captured, is_bulk_data, is_definition
from rlframe.serializable.table import ATOMS, Reduction

IMMUTABLE = (types.ModuleType, type, types.FunctionType, types.BuiltinFunctionType, tuple, frozenset, enum.Enum)

_complete: weakref.WeakSet[Any] = weakref.WeakSet()  # Definitions in this process that a load must not overwrite.
_nameless: weakref.WeakSet[Any] = weakref.WeakSet()  # Loaded ones whose name stood for another in their script.


def _script() -> dict[str, Any]:
    return vars(sys.modules["__main__"])


def running_definition(qualname: str) -> Any:
    """The running script's class or function of this name, or None."""
    first, *rest = qualname.split(".")
    found = _script().get(first)
    for name in rest:
        found = None if found is None else getattr(found, name, None)
    is_ours = str(getattr(found, "__module__", "")).partition(".")[0] == "rlframe" if callable(found) else True
    return None if is_ours else found


def top_level_name(obj: Any) -> str | None:
    """The name under which a script defines `obj`, if it does so at its top level."""
    if obj.__module__ != "__main__" or "<" in obj.__qualname__:
        return None
    running = running_definition(obj.__qualname__)
    if running is None and obj in _nameless:  # A worker has no script to ask.
        return None
    if isinstance(obj, type):
        return obj.__qualname__ if running is obj or running is None or _is_superseded(obj, running) else None
    if "." in obj.__qualname__:  # A static method, or one that was read from its class.
        return obj.__qualname__ if running is obj else None
    same = all(
        getattr(running, part, None) is getattr(obj, part) for part in ("__code__", "__defaults__", "__kwdefaults__")
    )
    same = same or (not running and not obj.__closure__)
    return obj.__qualname__ if same or _is_superseded(obj, running) else None


def _is_superseded(old: Any, running: Any) -> bool:
    """Whether a notebook's cell has run again, and has defined `running` in the place of `old`.

    Two definitions of one name are both meant if they are in a script's file, if one loop or function made both, if the
    new one builds on the old one, or if the old one has been given another name.
    """
    script = _script()
    if "__file__" in script or getattr(running, "__qualname__", None) != old.__qualname__:
        return False
    if any(value is old and not name.startswith("_") for name, value in list(script.items())):
        return False
    if isinstance(old, type):
        return _is_written_anew(old, running)
    if not isinstance(running, types.FunctionType) or running.__code__.co_qualname != old.__code__.co_qualname:
        return False
    return not any(value is old for value in (*captured(running).values(), *(running.__defaults__ or ())))


def _is_written_anew(old: type, running: object) -> bool:
    return isinstance(running, type) and old not in running.__mro__ and not _bodies(old) & _bodies(running)


def _warn_if_reloaded(cls: type) -> None:
    """After `importlib.reload`, an object's class is no longer its module's, and cloudpickle saves the old code."""
    running = getattr(sys.modules.get(cls.__module__), cls.__qualname__, None) if cls.__module__ != "__main__" else None
    if (
        getattr(running, "__qualname__", None) == cls.__qualname__
        and running is not cls
        and _is_written_anew(cls, running)
    ):
        warn(
            f"{cls.__module__} has defined {cls.__name__} again, as a reload does, so objects of the old class are "
            f"saved with the old code. To give one the new code, set its __class__ to {cls.__module__}.{cls.__name__}."
        )


def _bodies(cls: type) -> set[int]:
    """The ids of the code of the methods that are written in `cls`."""
    methods = (inspect.unwrap(value) for value in vars(cls).values() if isinstance(value, types.FunctionType))
    codes = (method.__code__ for method in methods if isinstance(method, types.FunctionType))
    return {id(code) for code in codes if code.co_qualname.startswith(f"{cls.__qualname__}.")}


def reduce_method(method: types.MethodType) -> Reduction | None:
    """A bound method of a script's class, as what the loaded class has under its name, or else the saved copy."""
    function, owner = method.__func__, method.__self__
    if getattr(function, "__module__", None) != "__main__":
        return None
    for cls in type(owner).__mro__:
        for name, value in vars(cls).items():
            if value is function:
                return types.MethodType, (Call(getattr, (cls, name, function)), owner)
    if isinstance(owner, type) and getattr(owner, name := getattr(function, "__name__", ""), None) == method:
        return getattr, (owner, name, Call(types.MethodType, (function, owner)))  # A class method.
    return None


def reduce_definition(obj: Any, by_value: tuple[Any, ...], saved_objects: Callable[[], Any]) -> tuple[Any, ...]:
    """Wrap cloudpickle's reduction of a class or function in `bind_definition` and `fill_definition`."""
    name = top_level_name(obj)
    is_local = obj.__module__ != "__main__" or "<" in obj.__qualname__ or "." in obj.__qualname__
    if len(by_value) < 6 or (name is None and is_local and not isinstance(obj, type)):
        return by_value
    make, args, state, _, _, set_state = by_value
    if isinstance(obj, type):
        _warn_if_reloaded(obj)
        state[0].update(_hidden_by_other_bases(obj))
    _complete.add(obj)
    used = dict(_mutable_globals(obj, set())) if name else {}
    shared = {key: value for key, value in used.items() if id(value) in saved_objects()}
    keep_globals = bool(shared) and not isinstance(obj, type)
    return bind_definition, (name, make, args, keep_globals), (set_state, state, shared), None, None, fill_definition


def _hidden_by_other_bases(cls: type) -> dict[str, object]:
    """cloudpickle leaves out the attributes that `cls` shares with a base, though an earlier base may hide those."""
    return {
        name: value
        for name, value in vars(cls).items()
        if not name.startswith("__")
        and any(name in vars(base) and vars(base)[name] is value for base in cls.__bases__[1:])
    }


def bind_definition(name: str | None, make: Callable[..., Any], args: tuple[Any, ...], keep_globals: bool) -> Any:
    running = running_definition(name) if name and not keep_globals else None
    if running is None or ("." in str(name) and not isinstance(running, type | types.FunctionType)):
        made = make(*args)
        if name is None:
            _nameless.add(made)
        return made
    return adopt(running)


def is_complete(definition: object) -> bool:
    """Whether a load leaves `definition` as it is."""
    return definition in _complete


def adopt(running: Any) -> Any:
    _complete.add(running)
    return running


def fill_definition(obj: Any, saved: tuple[Any, Any, dict[str, Any]]) -> None:
    """`shared` holds the script's globals that the definition uses and that are also part of the saved object."""
    set_state, state, shared = saved
    if obj in _complete:
        if stale := [name for name, value in shared.items() if _script().get(name, value) is not value]:
            warnings.warn(
                f"{obj.__qualname__} uses the script's global {', '.join(stale)}, which is not the object that was "
                "loaded. Reach it through an attribute, or assign the loaded object to that name.",
                stacklevel=2,
            )
        return
    set_state(obj, state)
    _complete.add(obj)
    running = running_definition(obj.__qualname__) if shared else None
    if isinstance(obj, types.FunctionType) and isinstance(running, types.FunctionType) and not running.__closure__:
        # The script's present code, but the loaded objects: a reward function must see the network that is trained.
        obj.__code__, obj.__defaults__ = running.__code__, running.__defaults__
        obj.__kwdefaults__ = running.__kwdefaults__
        for name in global_names(running.__code__) & running.__globals__.keys() - shared.keys():
            value = running.__globals__[name]
            if not (name in obj.__globals__ and shared.keys() & dict(_mutable_globals(value, set())).keys()):
                obj.__globals__[name] = value


def objects_in(root: Any) -> dict[int, Any]:
    """All that pickling `root` reaches other than through a script's definitions, by id. `root` is left out.

    They are read from a pickler's memo, which fills many times as fast as a walk in Python would.
    """

    class Lister(SaverPickler):
        def reducer_override(self, obj: Any) -> Any:
            if obj is not int and (is_bulk_data(obj) or is_definition(obj) or _is_scripts_function(obj)):
                return int, ()
            return super().reducer_override(obj)

    lister = Lister(Discard())
    lister.dump(root)
    return {key: value for key, value in lister.memo.copy().items() if key != id(root)}


def _is_scripts_function(obj: object) -> bool:
    return isinstance(obj, types.FunctionType) and top_level_name(obj) is not None


def global_names(code: types.CodeType) -> set[str]:
    """The globals that `code` reads. Its `co_names` has those of attributes too."""
    inner = (global_names(constant) for constant in code.co_consts if isinstance(constant, types.CodeType))
    return {op.argval for op in dis.get_instructions(code) if op.opname in ("LOAD_GLOBAL", "LOAD_NAME")}.union(*inner)


def _mutable_globals(obj: Any, seen: set[int]) -> Iterator[tuple[str, Any]]:
    """The script's globals with state that a definition uses, itself or through the functions that it calls."""
    if id(obj) in seen or not isinstance(obj, type | types.FunctionType) or obj.__module__ != "__main__":
        return
    seen.add(id(obj))
    if isinstance(obj, type):
        for attribute in vars(obj).values():
            yield from _mutable_globals(attribute, seen)
        return
    yield from _mutable_globals(vars(obj).get("__wrapped__"), seen)
    for name in global_names(obj.__code__) & obj.__globals__.keys():
        value = obj.__globals__[name]
        if isinstance(value, types.FunctionType):
            yield from _mutable_globals(value, seen)
        elif not isinstance(value, IMMUTABLE) and (type(value) not in ATOMS or hasattr(value, "bit_generator")):
            yield name, value
