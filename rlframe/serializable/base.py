"""Serializable: a pickle holds the object's attributes, and the constructor's arguments for what they cannot hold.

Saving has two stages. `__getstate__` gives a plain dict, which subclasses may edit. `__reduce_ex__` then
swaps the values that need a saver for stand-ins (survey.py, rebuild.py). Loading sets the attributes
directly: running the constructor again would reset wrapped envs, draw random numbers and truncate files.
"""

import abc
import contextlib
import reprlib
import types
from collections.abc import Callable
from typing import Any, ClassVar, Self, TypeVar

from rlframe.core.randomness import global_state_kept
from rlframe.serializable import arguments, cloning, rebuild, versions
from rlframe.serializable.arguments import ARGS, KWARGS
from rlframe.serializable.stand_ins import Recipe, SavesItself, reconstruct
from rlframe.serializable.survey import Asking, Purpose, survey_for

T = TypeVar("T")

ADDED = "__added"  # Keys that a subclass's __getstate__ added: its __setstate__ reads them, they are not attributes.
MIN_SURVEY_TO_KEEP = 16  # Objects. Fewer are as quickly looked at again.
CONTROL_KEYS = frozenset({"__args", "__kwargs", versions.KEY, ADDED})


class SerializableBase(SavesItself):
    """What `Serializable` does. `Env` derives from this, so that `class A(Serializable, Env)` is a valid order."""

    state_version: ClassVar[int] = 1
    """Raise it when the attributes change meaning, and define `migrate_state` in the same class."""

    rebuild_on_load: ClassVar[tuple[str, ...]] = ()
    """Attributes that are left out of a pickle without a warning, and made again on load.

    The constructor makes them, unless the class defines `remake_members(self)`.
    """

    _transient: ClassVar[tuple[str, ...]] = ()  # Caches: never saved, and made again on use.
    _cloned_as_argument: ClassVar[bool] = False

    def __new__(cls, /, *args: Any, **kwargs: Any) -> Self:
        arguments.watch_constructor(cls)
        new = super().__new__
        return new(cls) if new is object.__new__ else new(cls, *args, **kwargs)

    __init__ = arguments.PassOn()

    def quick_init(self, locals_: dict[str, Any]) -> None:
        """Does nothing: the arguments are recorded anyway. Code written for rllab calls it."""

    @staticmethod
    def clone(obj: T, /, **overrides: Any) -> T:
        """A new object from `obj`'s constructor arguments, with a copy of what its own `__getstate__` adds."""
        if not isinstance(obj, SerializableBase):
            raise TypeError(f"obj must be Serializable, got {type(obj).__name__}")
        return cloning.clone(obj, overrides)

    @staticmethod
    def migrate_state(state: dict[str, Any], version: int) -> None:
        """Edit in place a `state` that was saved when this class's `state_version` was `version`."""

    def __getstate__(self) -> dict[str, Any]:
        attributes = self._attributes()
        recorded = {"__args": attributes.pop(ARGS, ()), "__kwargs": dict(attributes.pop(KWARGS, {}))}
        if cloning.wants_arguments_only(self):
            return cloning.ArgumentsOnly(recorded, attributes)
        return {**recorded, versions.KEY: versions.current(type(self)), **attributes}

    def __setstate__(self, state: dict[str, Any]) -> None:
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
        if missing and not hasattr(type(self), rebuild.HOOK):
            self._rebuild(attributes)
            missing = []
        for name, value in attributes.items():
            if name in missing:
                continue
            if isinstance(getattr(type(self), name, None), types.MemberDescriptorType):  # A name in __slots__.
                object.__setattr__(self, name, value)
            else:
                vars(self)[name] = value
        if missing:
            rebuild.call_hook(self, missing)

    def __reduce_ex__(self, protocol: Any) -> Any:
        reduced = super().__reduce_ex__(max(protocol, 2))
        if isinstance(reduced, str) or len(reduced) < 3 or not isinstance(reduced[2], dict):
            return reduced
        survey, transient = survey_for(self, protocol), arguments.inherited(type(self), "_transient")
        state = {name: value for name, value in reduced[2].items() if name not in transient}
        state = rebuild.saved_state(self, self._compacted(state), survey)
        if versions.KEY in state:
            if added := state.keys() - CONTROL_KEYS - self._attributes().keys():
                state[ADDED] = sorted(added, key=str)
            if survey.purpose is Purpose.PICKLING and len(survey) > MIN_SURVEY_TO_KEEP:
                # The pickler's memo holds this, and with it the survey, for the other Serializables of the dump.
                listed = state[versions.KEY]
                state[versions.KEY] = Recipe(lambda _=survey: (dict, (listed,)))  # type: ignore[misc]
        return (*reduced[:2], state, *reduced[3:])

    def __copy__(self) -> Self:
        return reconstruct(self, object.__reduce_ex__(self, 4), None)  # type: ignore[arg-type]

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        asking = memo.get(id(Asking)) or memo.setdefault(id(Asking), Asking.for_purpose(Purpose.COPYING))
        reduced = self.__reduce_ex__(asking)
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
    """Derive from this, and the object pickles as it is now, with no saving code. See docs/saving.md."""
