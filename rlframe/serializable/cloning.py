"""`Serializable.clone`: a new object from recorded arguments."""

import contextvars
import copy
from typing import Any, Self

from rlframe.serializable import arguments
from rlframe.serializable.stand_ins import SavesItself
from rlframe.serializable.table import blank_object

KEY = "__clone"

_being_cloned: contextvars.ContextVar[Any] = contextvars.ContextVar("being_cloned", default=None)
_clones: contextvars.ContextVar[dict[int, Any] | None] = contextvars.ContextVar("clones", default=None)


class ArgumentsOnly(dict[str, Any]):
    """The base state during a clone. It holds no attributes, so whatever else ends up in it was added by a subclass.

    That subclass may still read or delete attributes by key, as it does when it is pickled.
    """

    def __init__(self, recorded: dict[str, Any], attributes: dict[str, Any]) -> None:
        super().__init__(recorded)
        self.attributes = attributes

    def __missing__(self, key: str) -> Any:
        return self.attributes[key]

    def __delitem__(self, key: str) -> None:
        self.pop(key)

    def pop(self, key: str, *default: Any) -> Any:
        return super().pop(key) if key in self else self.attributes.pop(key, *default)

    def copy(self) -> Self:
        return type(self)(self, dict(self.attributes))


def wants_arguments_only(obj: Any) -> bool:
    return _being_cloned.get() is obj


def clone(obj: Any, overrides: dict[str, Any]) -> Any:
    clones = _clones.get()
    token = _clones.set({} if clones is None else clones)
    try:
        args, kwargs = _new_arguments(obj, dict(overrides))
    finally:
        _clones.reset(token)
    added = _added_state(obj)
    if not added:
        return type(obj)(*args, **kwargs)
    new = blank_object(type(obj))
    new.__setstate__({**copy.deepcopy(added, {id(obj): new}), "__args": args, "__kwargs": kwargs, KEY: True})
    return new


def clone_nested(value: Any) -> Any:
    """`value` with the envs in it cloned, each once. Other objects, such as networks, stay shared."""
    if isinstance(value, SavesItself) and getattr(value, "_cloned_as_argument", False):
        clones = _clones.get()
        assert clones is not None
        if id(value) not in clones:
            clones[id(value)] = clone(value, {})
        return clones[id(value)]
    if type(value) in (list, tuple):
        return type(value)(clone_nested(item) for item in value)
    if type(value) is dict:
        return {key: clone_nested(item) for key, item in value.items()}
    return value


def _new_arguments(obj: Any, overrides: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    def chosen(name: str | None, value: Any) -> Any:
        return overrides.pop(name) if name is not None and name in overrides else obj._clone_argument(value)

    names = iter(arguments.positional_names(obj))
    args = tuple(chosen(next(names, None), value) for value in vars(obj).get(arguments.ARGS, ()))
    kwargs = {name: chosen(name, value) for name, value in vars(obj).get(arguments.KWARGS, {}).items()}
    return args, {**kwargs, **overrides}


def _added_state(obj: Any) -> dict[str, Any]:
    token = _being_cloned.set(obj)
    try:
        state = obj.__getstate__()
    except KeyError:
        state = None  # The subclass made a plain dict of the state and then looked for an attribute in it.
    finally:
        _being_cloned.reset(token)
    if state is None:
        state = {key: v for key, v in obj.__getstate__().items() if key not in vars(obj) or v is not vars(obj)[key]}
    if not isinstance(state, dict) or "__args" not in state:
        return {}
    return {key: value for key, value in state.items() if key not in ("__args", "__kwargs", "__versions")}
