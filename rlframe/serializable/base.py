"""Serializable: a pickle holds the object's attributes, and the constructor's arguments for what they cannot hold.

Saving has two stages. `__getstate__` gives a plain dict, which subclasses may edit. `__reduce_ex__` then
swaps the values that need a saver for stand-ins (search.py, rebuild.py). Loading sets the attributes
directly: running the constructor again would reset wrapped envs, draw random numbers and truncate files.
"""

import abc
import contextlib
import functools
import reprlib
import types
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

from rlframe.core.randomness import global_state_kept
from rlframe.serializable import arguments, cloning, rebuild, versions
from rlframe.serializable.arguments import ARGS, KWARGS
from rlframe.serializable.declared import keep_declared
from rlframe.serializable.plain_pickle import LazyState
from rlframe.serializable.search import Purpose, SearchProtocol
from rlframe.serializable.stand_ins import SavesItself, reconstruct

T = TypeVar("T")

ADDED = "__added"  # Keys that a subclass's __getstate__ added: its __setstate__ reads them, they are not attributes.
CONTROL_KEYS = frozenset({"__args", "__kwargs", versions.KEY, ADDED})


class SerializableBase(SavesItself):
    """What `Serializable` does. `Env` derives from this, so that `class A(Serializable, Env)` is a valid order."""

    state_version: ClassVar[int] = 1
    """The version of this class's attributes. Raise it when they change meaning, and define `migrate_state`."""

    rebuild_on_load: ClassVar[tuple[str, ...]] = ()
    """Attributes that are left out of a pickle without a warning, and rebuilt on load: see `rebuild_attributes`."""

    _transient: ClassVar[tuple[str, ...]] = ()  # Caches: never saved, and rebuilt on use.
    _cloned_as_argument: ClassVar[bool] = False

    def __init_subclass__(cls, **kwargs: object) -> None:
        super().__init_subclass__(**kwargs)
        keep_declared(cls, "state_version")

    if not TYPE_CHECKING:  # A type checker would take these for the constructor, and accept any argument.

        def __new__(cls, /, *args: object, **kwargs: object) -> Self:
            arguments.watch_constructor(cls)
            new = super().__new__
            return new(cls) if new is object.__new__ else new(cls, *args, **kwargs)

        __init__ = arguments.PassOn()
        __signature__ = arguments.ConstructorSignature()

    def quick_init(self, locals_: Mapping[str, object]) -> None:
        """Do nothing. Code written for rllab calls this to record its arguments, which are now recorded anyway.

        Args:
            locals_: The constructor's `locals()`, which are ignored.
        """

    @staticmethod
    def clone(obj: T, /, **overrides: object) -> T:
        """Make a new object from the arguments that another was constructed with.

        Envs among the arguments are cloned too. Other objects, such as networks, are shared. The clone also gets a copy
        of whatever the class's own `__getstate__` adds to the state, such as a normaliser's statistics. For a copy of
        the object as it is now, use `copy.deepcopy`.

        Args:
            obj: An env, or any other `Serializable`.
            **overrides: Arguments of the constructor, by name, that replace the recorded ones.

        Returns:
            The new object, of the same class as `obj`.
        """
        if not isinstance(obj, SerializableBase):
            raise TypeError(f"obj must be Serializable, got {type(obj).__name__}")
        return cloning.clone(obj, overrides)

    @staticmethod
    def migrate_state(state: dict[str, Any], version: int) -> None:
        """Bring an old saved state up to date. Define this hook in each class whose `state_version` you raise.

        Loading calls it before `__setstate__` sets the attributes, and only if the saved version is lower.

        Args:
            state: The saved attributes by name. Edit this dict in place.
            version: What this class's `state_version` was when the state was saved.
        """

    def rebuild_attributes(self) -> None:
        """Set the attributes that were not saved. Loading calls this hook once the others are in place.

        For a class that does not define it, the constructor runs again, with copies of its arguments. A method named
        `remake_members` serves as this hook too.
        """

    def __getstate__(self) -> dict[str, Any]:
        """Give the state that a pickle holds. An override may add, change or remove entries.

        Returns:
            A new dict of the attributes by name, with the constructor's arguments under `"__args"` and `"__kwargs"`,
            and the classes' versions under `"__versions"`.
        """
        attributes = self._attributes()
        recorded = {"__args": attributes.pop(ARGS, ()), "__kwargs": dict(attributes.pop(KWARGS, {}))}
        if cloning.wants_arguments_only(self):
            return cloning.ArgumentsOnly(recorded, attributes)
        return {**recorded, versions.KEY: versions.current(type(self)), **attributes}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Restore the object from a saved state.

        Args:
            state: What `__getstate__` returned. A dict with only `"__args"` and `"__kwargs"` is loaded by calling the
                constructor with them.
        """
        if "__args" in state and versions.KEY not in state:
            vars(self).clear()
            with contextlib.nullcontext() if cloning.KEY in state else global_state_kept():
                self.__init__(*state["__args"], **state.get("__kwargs", {}))  # type: ignore[misc]
            return
        versions.migrate(type(self), state)
        not_attributes = CONTROL_KEYS.union(state.get(ADDED, ()))
        attributes = {name: value for name, value in state.items() if name not in not_attributes}
        if "__args" in state:
            attributes.update({ARGS: state["__args"], KWARGS: state["__kwargs"]})
        missing = [name for name, value in attributes.items() if value is rebuild.MISSING]
        hook = rebuild.hook_name(self) if missing else None
        if missing and not hook:
            self._rebuild(attributes)
            missing = []
        for name, value in attributes.items():
            if name in missing:
                continue
            if isinstance(getattr(type(self), name, None), types.MemberDescriptorType):  # A name in __slots__.
                object.__setattr__(self, name, value)
            else:
                vars(self)[name] = value
        if hook:
            rebuild.call_hook(self, hook, missing)

    def __reduce_ex__(self, protocol: Any) -> Any:
        reduced = super().__reduce_ex__(max(protocol, 2))
        if isinstance(reduced, str) or len(reduced) < 3 or not isinstance(reduced[2], dict):
            return reduced
        transient = arguments.inherited(type(self), "_transient")
        state = self._compacted({name: value for name, value in reduced[2].items() if name not in transient})
        if versions.KEY in state and (added := state.keys() - CONTROL_KEYS - self._attributes().keys()):
            state[ADDED] = sorted(added, key=str)
        finish = functools.partial(rebuild.saved_state, self, state)
        saved = finish(protocol.search) if isinstance(protocol, SearchProtocol) else LazyState(finish)
        return (*reduced[:2], saved, *reduced[3:])

    def __copy__(self) -> Self:
        return reconstruct(self, object.__reduce_ex__(self, 4), None)  # type: ignore[arg-type]

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        if id(SearchProtocol) not in memo:
            memo[id(SearchProtocol)] = SearchProtocol(Purpose.COPYING)
        reduced = self.__reduce_ex__(memo[id(SearchProtocol)])
        return self if isinstance(reduced, str) else reconstruct(self, reduced, memo)

    @reprlib.recursive_repr()
    def __repr__(self) -> str:
        return f"{type(self).__name__}({arguments.describe(self)})"

    def _attributes(self) -> dict[str, Any]:
        found: Any = object.__getstate__(self)
        in_dict, in_slots = found if isinstance(found, tuple) else (found, None)
        transient = arguments.inherited(type(self), "_transient")
        return {name: v for name, v in {**(in_dict or {}), **(in_slots or {})}.items() if name not in transient}

    def _construct(self, run_constructor: Callable[[], None]) -> None:
        """Surrounds the outermost constructor call."""
        __tracebackhide__ = True
        run_constructor()
        rebuild.note_rebuildable(self, self._attributes())

    def _compacted(self, state: dict[str, Any]) -> dict[str, Any]:
        """`state`, with `Compact` stand-ins for arrays that can be saved in fewer bytes."""
        return state

    def _rebuild(self, attributes: dict[str, Any]) -> None:
        """Fill in the `attributes` that could not be saved."""
        rebuild.run_constructor_again(self, attributes)

    def _clone_argument(self, value: Any) -> Any:
        """What a clone's constructor gets in place of the argument `value`."""
        return cloning.clone_nested(value)


class Serializable(SerializableBase, metaclass=abc.ABCMeta):
    """A base class whose objects pickle as they are now, with no saving code of their own.

    `pickle`, `copy.deepcopy` and `rlframe.save` keep every attribute, including open files, locks and MuJoCo models,
    which Python alone would refuse. The constructor's arguments are recorded too, for `clone` and `repr`. A subclass's
    constructor need not call this class's.

    If the constructor made an attribute that cannot be saved, loading rebuilds it: see `rebuild_on_load`. Any other
    such attribute raises a `SaveError` that names it.
    """
