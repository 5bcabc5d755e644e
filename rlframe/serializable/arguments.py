"""Recording a constructor's arguments without the constructor's help."""

import functools
import inspect
import operator
import reprlib
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from rlframe.core import annotated

# rllab keeps the arguments under these names, and code written for it reads them.
ARGS, KWARGS = "_Serializable__args", "_Serializable__kwargs"

_signatures: weakref.WeakKeyDictionary[Callable[..., Any], inspect.Signature] = weakref.WeakKeyDictionary()


def _ignore(self: Any, /, *args: Any, **kwargs: Any) -> None:
    # The arguments are recorded before any constructor runs. `help` would show a docstring here for every constructor.
    pass


class PassOn:
    """`Serializable.__init__`: nothing when called by name, and the next base's constructor through `super()`."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.owner: Any = owner

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if not isinstance(instance, self.owner):
            return _ignore
        bases = type(instance).__mro__
        if any("__init__" in vars(base) for base in bases[bases.index(self.owner) + 1 : -1]):
            return super(self.owner, instance).__init__
        return _ignore.__get__(instance)


class Recorder:
    """Stands in a class for its `__init__`, and records the outermost call on each new object.

    A metaclass could do the same, but would clash with those of users' other bases.
    """

    def __init__(self, cls: type) -> None:
        self.cls: Any = cls
        self.own = vars(cls).get("__init__")

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if self.own is None:
            constructor = super(self.cls, instance if isinstance(instance, self.cls) else self.cls).__init__
        else:
            constructor = self.own.__get__(instance, owner)
        if not isinstance(instance, self.cls) or ARGS in vars(instance):
            return constructor
        return functools.partial(_record_and_construct, instance, constructor)

    def __reduce__(self) -> Any:
        # A class that cloudpickle saves by value carries its plain constructor, and is watched again on use.
        return (Recorder, (self.cls,)) if self.own is None else (operator.getitem, ((self.own,), 0))


class ConstructorSignature:
    """A class's `__signature__`, where `inspect` would stop at a `__new__`, a `PassOn` or an empty `Recorder`."""

    def __get__(self, instance: object, owner: type) -> inspect.Signature | None:
        if instance is not None:
            return None
        is_hidden = False
        for base in owner.__mro__[:-1]:
            constructor = _own_constructor(base)
            is_hidden = is_hidden or "__new__" in vars(base)
            if inspect.isfunction(constructor):
                return annotated.signature(constructor.__get__(owner)) if is_hidden else None
            if not isinstance(constructor, PassOn) and (constructor is not None or "__new__" in vars(base)):
                return None  # A built-in base, or one that takes its arguments in `__new__`.
            is_hidden = is_hidden or "__init__" in vars(base)
        return inspect.Signature()


def _own_constructor(cls: type) -> object:
    """The `__init__` that the body of `cls` defines, or None."""
    constructor = vars(cls).get("__init__")
    return constructor.own if isinstance(constructor, Recorder) else constructor


def watch_constructor(cls: type) -> None:
    """Put a Recorder in front of `cls.__init__`. Done on first use, so that dataclasses have made theirs."""
    owner = next(base for base in cls.__mro__ if "__init__" in vars(base))
    if not isinstance(vars(owner)["__init__"], Recorder):
        cls.__init__ = Recorder(cls)  # type: ignore[misc]


def _record_and_construct(obj: Any, constructor: Callable[..., None], /, *args: Any, **kwargs: Any) -> None:
    __tracebackhide__ = True  # IPython and pytest then go straight to the constructor.
    vars(obj).update({ARGS: args, KWARGS: kwargs})
    try:
        bound = _signature(constructor).bind(*args, **kwargs)
    except (TypeError, ValueError):
        pass  # The call below raises Python's own message.
    else:
        bound.apply_defaults()
        vars(obj).update({ARGS: bound.args, KWARGS: bound.kwargs})
    obj._construct(functools.partial(constructor, *args, **kwargs))


def _signature(constructor: Any) -> inspect.Signature:
    function = getattr(constructor, "__func__", None)
    if function is None:
        return annotated.signature(constructor)
    if function not in _signatures:
        _signatures[function] = annotated.signature(constructor)
    return _signatures[function]


def positional_names(obj: Any) -> list[str]:
    """The names of the constructor's positional parameters. Those of a base count where `*args` is handed to it."""
    names: list[str] = []
    for base in type(obj).__mro__[:-1]:
        if inspect.isfunction(constructor := _own_constructor(base)):
            parameters = list(annotated.signature(constructor).parameters.values())[1:]
            names += [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD and p.name not in names]
            if not any(p.kind is p.VAR_POSITIONAL for p in parameters):
                break
    return names


def named(obj: Any) -> Iterator[tuple[str | None, Any]]:
    """Each recorded argument with its name, which is None for those in `*args`."""
    if ARGS not in vars(obj):
        return
    parameters = _signature(obj.__init__).parameters.values()
    names = iter([p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD])
    yield from ((next(names, None), value) for value in vars(obj)[ARGS])
    yield from vars(obj)[KWARGS].items()


class _Brief(reprlib.Repr):
    def __init__(self) -> None:
        super().__init__()
        self.maxstring, self.maxother, self.maxdict = 1000, 1000, 10

    def repr_ndarray(self, array: np.ndarray, level: int) -> str:
        return f"array({array.tolist()})" if array.size <= 8 else f"<{array.dtype} array of shape {array.shape}>"

    def repr_method(self, method: Any, level: int) -> str:
        return f"<method {method.__qualname__}>"


brief = _Brief().repr


def describe(obj: Any) -> str:
    return ", ".join(brief(value) if name is None else f"{name}={brief(value)}" for name, value in named(obj))


def inherited(cls: type, name: str) -> set[str]:
    """The union of a list of names over `cls` and its bases."""
    found: set[str] = set()
    for base in cls.__mro__:
        if names := base.__dict__.get(name):
            found.update([names] if isinstance(names, str) else names)
    return found
