"""Members that cannot be saved: made again on load if the constructor made them, and an error otherwise."""

import copy
import enum
import io
import pickle
import queue
import threading
import weakref
from typing import Any

import numpy as np

from rlframe.core.checks import warn
from rlframe.core.randomness import global_state_kept
from rlframe.serializable import arguments, culprit, graph
from rlframe.serializable.arguments import ARGS, KWARGS
from rlframe.serializable.errors import SaveError, kind_of
from rlframe.serializable.shield import existing_files_shielded
from rlframe.serializable.survey import IN_CLOSURE, UNSAVABLE, Purpose, Survey, forget_survey

REBUILDABLE = "_Serializable__rebuildable"
HOOK = "remake_members"
WAITED_ON = (queue.Queue, queue.SimpleQueue, threading.Event, threading.Condition, threading.Semaphore)

_warned: weakref.WeakKeyDictionary[type, set[str]] = weakref.WeakKeyDictionary()


class Unsaved(enum.Enum):
    """Holds the place of a member that is made again on load."""

    MISSING = 1


MISSING = Unsaved.MISSING


def note_rebuildable(obj: object, attributes: dict[str, Any]) -> None:
    """Remember which of the `attributes` of a newly constructed object are to be made again rather than saved."""
    listed = arguments.inherited(type(obj), "rebuild_on_load")
    survey = Survey(Purpose.CONSTRUCTING, [*attributes.pop(ARGS, ()), *attributes.pop(KWARGS, {}).values()])
    names = [n for n, value in attributes.items() if n in listed or survey.flags(value) & (UNSAVABLE | IN_CLOSURE)]
    waited_on = [name for name, value in attributes.items() if issubclass(type(value), WAITED_ON) and name not in names]
    if waited_on and _constructor_starts_thread(obj, [attributes[name] for name in names]):
        names += waited_on
    if names:
        vars(obj)[REBUILDABLE] = tuple(names)


def _constructor_starts_thread(obj: object, remade: list[object]) -> bool:
    """If so, the new thread waits on the constructor's queues and events, and would never see loaded ones."""
    if not remade or hasattr(type(obj), HOOK):
        return False
    return any(issubclass(type(part), threading.Thread) for part in graph.referenced(remade, (obj, vars(obj))))


def saved_state(obj: object, state: dict[str, object], survey: Survey) -> dict[str, object]:
    """`state` as it goes into the pickle: with stand-ins, and with MISSING for what is made again."""
    made = vars(obj).get(REBUILDABLE, ())
    listed = arguments.inherited(type(obj), "rebuild_on_load")
    if survey.purpose is not Purpose.SAVING:  # All at once, so that a view is recognised whichever comes first.
        survey.flags([value for name, value in state.items() if name not in listed])
    saved: dict[str, object] = {}
    for name, value in state.items():
        if (name in listed and (name in made or hasattr(type(obj), HOOK))) or (
            name in made and _must_be_made_again(obj, name, value, survey)
        ):
            saved[name] = MISSING
        elif survey.purpose is Purpose.SAVING:
            saved[name] = value
        elif survey.flags(value) & UNSAVABLE and (error := culprit.find(obj, _not_made_again(obj, state, listed))):
            forget_survey()
            raise error
        else:
            saved[name] = survey.portable(value)
    return saved


def _not_made_again(obj: object, state: dict[str, object], listed: set[str]) -> dict[str, object]:
    left_out = {*vars(obj).get(REBUILDABLE, ()), *(listed if hasattr(type(obj), HOOK) else ())}
    return {name: value for name, value in state.items() if name not in left_out}


def _must_be_made_again(obj: object, name: str, value: object, survey: Survey) -> bool:
    flags, cls = survey.flags(value), type(obj)
    if issubclass(type(value), WAITED_ON):
        remade = [vars(obj).get(other) for other in vars(obj)[REBUILDABLE]]
        flags |= UNSAVABLE if _constructor_starts_thread(obj, remade) else 0
    if not flags & (UNSAVABLE | (IN_CLOSURE if survey.purpose is Purpose.PICKLING else 0)):
        return False
    held = next(filter(_is_experiment_state, graph.referenced(value, avoiding=(obj, vars(obj)))), None)
    if held is not None and not flags & UNSAVABLE:
        return False  # cloudpickle can take it.
    if held is not None:
        forget_survey()
        cure = (
            f"Making {cls.__name__}.{name} again on load would lose the {kind_of(held)} that it holds. Keep that in "
            f"another attribute, make the member in {cls.__name__}.{HOOK}(), and list it in rebuild_on_load."
        )
        raise culprit.find(obj, {name: value}, cure) or SaveError.inside(cls.__name__, f".{name}. {cure}")
    if name not in _warned.setdefault(cls, set()):
        _warned[cls].add(name)
        warn(_warning(cls, name, value))
    return True


def _warning(cls: type, name: str, value: object) -> str:
    start = f"{cls.__name__}.{name} ({kind_of(value)}) cannot be pickled. Loading will"
    end = f"to make a new one, so changes to it are lost. If that is fine, set rebuild_on_load = ({name!r},)."
    if hasattr(cls, HOOK):
        return f"{start} call {HOOK} {end}"
    return (
        f"{start} run the constructor {end} The constructor's other effects happen again too: what it writes through a "
        f"database, a C library or another program may overwrite the run's files. Define {HOOK}() to avoid that."
    )


def _is_experiment_state(value: object) -> bool:
    cls = type(value)
    is_env = callable(getattr(cls, "step", None)) and callable(getattr(cls, "reset", None))
    return is_env or issubclass(cls, np.ndarray) or graph.is_bulk_data(value)


def call_hook(obj: Any, missing: list[str]) -> None:
    """Have `obj`, whose other attributes are loaded, make the `missing` ones."""
    cls = type(obj).__name__
    with global_state_kept(), existing_files_shielded():
        try:
            getattr(obj, HOOK)()
        except Exception as error:
            raise pickle.UnpicklingError(f"Cannot rebuild {cls}.{', '.join(missing)}: {HOOK} gave {error!r}") from error
    if unset := [name for name in missing if not hasattr(obj, name)]:
        raise pickle.UnpicklingError(f"{cls}.{HOOK} must set {', '.join(unset)}, which could not be saved")


def run_constructor_again(obj: Any, attributes: dict[str, Any]) -> None:
    """Replace the MISSING `attributes` with what the constructor makes, and leave no other trace of its run.

    It runs on `obj` itself, so that a callback in a new member points at the loaded object, and on copies of the
    arguments, so that it cannot reset or change the loaded ones.
    """
    missing = [name for name, value in attributes.items() if value is MISSING]
    with global_state_kept(), existing_files_shielded():
        try:
            recorded: Any = Survey(Purpose.COPYING).portable((attributes[ARGS], attributes[KWARGS]))
            args, kwargs = copy.deepcopy(recorded, {id(obj): obj})
            vars(obj).pop(ARGS, None)
            obj.__init__(*args, **kwargs)
            made = obj._attributes()
            attributes.update({name: made.pop(name) for name in missing})
        except Exception as error:
            raise pickle.UnpicklingError(
                f"Cannot rebuild {type(obj).__name__}.{', '.join(missing)}: running the constructor gave {error!r}"
            ) from error
        in_use = set(map(id, graph.referenced([attributes[name] for name in missing], avoiding=(obj, vars(obj)))))
        for name, value in made.items():
            if isinstance(value, io.IOBase) and not value.closed:
                value.flush()
                if id(value) in in_use and isinstance(attributes.get(name), io.IOBase):
                    attributes[name] = value  # A new member writes to it, and one file must have one handle.
        vars(obj).clear()
