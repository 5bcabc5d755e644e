"""Members that cannot be pickled: rebuilt by the constructor if it made them, and an error otherwise."""

import copy
import enum
import pickle
import warnings
import weakref
from typing import Any

from rlframe.randomness import global_state_kept
from rlframe.serializable import arguments, resources
from rlframe.serializable.arguments import ARGS, KWARGS
from rlframe.serializable.stand_ins import SaveError, portable

REBUILDABLE = "_Serializable__rebuildable"

_warned: weakref.WeakKeyDictionary[type, set[str]] = weakref.WeakKeyDictionary()


class Unsaved(enum.Enum):
    """Holds the place of a member that the constructor makes again on load."""

    MISSING = 1


MISSING = Unsaved.MISSING


def note_rebuildable(obj: Any) -> None:
    """Remember which members of a newly constructed object are to be rebuilt rather than saved."""
    listed = arguments.inherited(type(obj), "rebuild_on_load")
    names = [
        name
        for name, value in obj._attributes().items()
        if name not in (ARGS, KWARGS) and (name in listed or _failure(obj, value))
    ]
    if names:
        vars(obj)[REBUILDABLE] = tuple(names)


def saved_form(obj: Any, name: str, value: Any) -> Any:
    """What goes into the pickle for the entry `name` of `obj`'s state."""
    cls = type(obj)
    rebuildable = name in vars(obj).get(REBUILDABLE, ())
    if rebuildable and name in arguments.inherited(cls, "rebuild_on_load"):
        return MISSING
    try:
        return portable(value, obj._stand_in)
    except SaveError as error:
        if not rebuildable:
            raise _refusal(obj, name, value, error) from error.__cause__
    if name not in _warned.setdefault(cls, set()):
        _warned[cls].add(name)
        warnings.warn(
            f"{cls.__name__}.{name} ({_kind(value)}) cannot be pickled. Loading will run the constructor to make a "
            f"new one, so changes to it are lost. If that is fine, set rebuild_on_load = ({name!r},) in the class.",
            stacklevel=4,
        )
    return MISSING


def run_constructor_again(obj: Any, attributes: dict[str, Any]) -> None:
    """Replace the MISSING `attributes` with what the constructor makes, and leave no other trace of its run.

    It runs on `obj` itself, so that a callback in a new member points at the loaded object, and on copies of the
    arguments, so that it cannot reset or change the loaded ones.
    """
    missing = [name for name, value in attributes.items() if value is MISSING]
    with global_state_kept(), resources.existing_files_shielded():
        try:
            recorded = portable((attributes[ARGS], attributes[KWARGS]), lambda value: None)
            args, kwargs = copy.deepcopy(recorded, {id(obj): obj})
            vars(obj).pop(ARGS, None)
            obj.__init__(*args, **kwargs)
            made = obj._attributes()
            attributes.update({name: made.pop(name) for name in missing})
        except Exception as error:
            raise pickle.UnpicklingError(
                f"Cannot rebuild {type(obj).__name__}.{', '.join(missing)}: running the constructor gave {error!r}"
            ) from error
        for value in made.values():
            if type(value) in resources.FILES and not value.closed:
                value.flush()
        vars(obj).clear()


def _failure(obj: Any, value: Any) -> SaveError | None:
    try:
        portable(value, obj._stand_in)
    except SaveError as error:
        return error
    return None


def _kind(value: Any) -> str:
    return f"{type(value).__module__}.{type(value).__qualname__}".removeprefix("builtins.")


def _refusal(obj: Any, name: str, value: Any, cause: SaveError) -> SaveError:
    owner = type(obj).__name__
    if name in ("__args", "__kwargs", ARGS, KWARGS):
        for argument, given in arguments.named(obj):
            if failure := _failure(obj, given):
                return SaveError(
                    f"Cannot save {owner}: its constructor argument {argument or '*args'} ({_kind(given)}) cannot be "
                    f"pickled ({failure}). Pass what is needed to make it, and make it in __init__."
                )
    return SaveError(
        f"Cannot save {owner}.{name} ({_kind(value)}): it cannot be pickled ({cause}), and the constructor did not "
        "make it, so it cannot be rebuilt. Create it in __init__, or leave it out in __getstate__."
    )
