"""Attributes that cannot be saved: rebuilt on load if the constructor made them, and an error otherwise."""

import contextlib
import copy
import enum
import inspect
import io
import os
import pickle
import queue
import threading
import types
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from rlframe.core import annotated
from rlframe.core.checks import warn
from rlframe.core.randomness import global_state_kept
from rlframe.serializable import arguments, diagnosis, graph, old_paths, relocation
from rlframe.serializable.arguments import ARGS, KWARGS
from rlframe.serializable.errors import SaveError, kind_of
from rlframe.serializable.search import IN_CLOSURE, UNSAVABLE, Purpose, Search

REBUILDABLE = "_Serializable__rebuildable"
MOVES = "_Serializable__moves"  # Of the run's folder, since the constructor's arguments were recorded.
HOOK, HOOK_ALIAS = "rebuild_attributes", "remake_members"
WAITED_ON = (queue.Queue, queue.SimpleQueue, threading.Event, threading.Condition, threading.Semaphore)
UNCHANGING = (tuple, frozenset, enum.Enum, os.PathLike, np.generic, np.dtype, types.FunctionType, types.MethodType)

guards: list[Callable[[], contextlib.AbstractContextManager[object]]] = [global_state_kept]
"""Each holds back one kind of effect while a user's code rebuilds attributes. `savers` adds the one for files."""

_warned: weakref.WeakKeyDictionary[type, set[str]] = weakref.WeakKeyDictionary()


class Unsaved(enum.Enum):
    """Holds the place of an attribute that is rebuilt on load."""

    MISSING = 1


MISSING = Unsaved.MISSING


def hook_name(obj: object) -> str | None:
    """The method with which the class of `obj` rebuilds attributes, if it has one."""
    for base in type(obj).__mro__:
        if HOOK_ALIAS in vars(base):
            return HOOK_ALIAS
        if inspect.isfunction(method := vars(base).get(HOOK)) and method.__module__ != f"{__package__}.base":
            with contextlib.suppress(TypeError):  # A method that needs arguments has the name for another purpose.
                annotated.signature(method).bind(obj)
                return HOOK
    return None


def note_rebuildable(obj: object, attributes: dict[str, Any]) -> None:
    """Remember which of the `attributes` of a newly constructed object are to be rebuilt rather than saved."""
    listed = arguments.inherited(type(obj), "rebuild_on_load")
    search = Search(Purpose.CONSTRUCTING, [*attributes.pop(ARGS, ()), *attributes.pop(KWARGS, {}).values()])
    names = [n for n, value in attributes.items() if n in listed or search.flags(value) & (UNSAVABLE | IN_CLOSURE)]
    waited_on = [name for name, value in attributes.items() if issubclass(type(value), WAITED_ON) and name not in names]
    if waited_on and _constructor_starts_thread(obj, names):
        names += waited_on
    if names:
        vars(obj)[REBUILDABLE] = tuple(names)


def _constructor_starts_thread(obj: object, rebuilt: list[str]) -> bool:
    """If so, the new thread waits on the constructor's queues and events, and would never see loaded ones."""
    held = _held(obj, [vars(obj).get(name) for name in rebuilt])
    return not hook_name(obj) and any(issubclass(type(part), threading.Thread) for part in held)


def _held(obj: object, value: object) -> Iterator[object]:
    """All that `value` refers to, other than through its owner `obj`."""
    return graph.referenced(value, avoiding=(obj, vars(obj)))


def saved_state(obj: object, state: dict[str, object], search: Search) -> dict[str, object]:
    """`state` as it goes into the pickle: with stand-ins, and with MISSING for what is rebuilt."""
    rebuildable = vars(obj).get(REBUILDABLE, ())
    listed = arguments.inherited(type(obj), "rebuild_on_load")
    if listed and not hook_name(obj):
        listed.intersection_update(rebuildable)
        listed -= {name for name in listed if _is_better_saved(obj, state.get(name), search)}
    rest = {name: value for name, value in state.items() if name not in listed}
    # All at once, so that a view is recognised whichever comes first. `save` needs no search.
    flags = 0 if search.purpose is Purpose.SAVING else search.flags(list(rest.values()))
    for name in rebuildable:
        if name in rest and _must_be_rebuilt(obj, name, rest[name], search):
            del rest[name]
    is_unsavable = flags & UNSAVABLE and any(search.flags(value) & UNSAVABLE for value in rest.values())
    if is_unsavable and (error := diagnosis.find_error(obj, rest)):
        raise error
    if search.purpose is not Purpose.SAVING:
        rest = {name: search.portable(value) for name, value in rest.items()}
    return {name: rest.get(name, MISSING) for name in state}


def _is_better_saved(obj: object, value: object, search: Search) -> bool:
    """Whether `value` is a function of other parts of `obj`, and can be saved. A constructor's would have new parts."""
    if search.purpose is not Purpose.SAVING or not callable(value):
        return False
    others = [part for part in vars(obj).values() if part is not value]
    return _uses_any(obj, value, others) and not search.flags(value) & UNSAVABLE


def _uses_any(obj: object, function: object, parts: list[object]) -> bool:
    """Whether `function` holds one of `parts` that can change, or an array, a tensor or an env inside one."""
    held = {id(value): value for value in _held(obj, function)}
    if any(id(part) in held and _can_change(part) for part in parts):
        return True
    state = {key for key, value in held.items() if _is_experiment_state(value)}
    return bool(state) and any(id(value) in state for value in _held(obj, parts))


def _can_change(value: object) -> bool:
    return not (graph.is_leaf(value) or issubclass(type(value), UNCHANGING))


def _must_be_rebuilt(obj: object, name: str, value: object, search: Search) -> bool:
    flags, cls = search.flags(value), type(obj).__name__
    if issubclass(type(value), WAITED_ON) and _constructor_starts_thread(obj, vars(obj)[REBUILDABLE]):
        flags |= UNSAVABLE
    if not flags & (UNSAVABLE | (IN_CLOSURE if search.purpose is Purpose.PICKLING else 0)):
        return False
    if (held := next(filter(_is_experiment_state, _held(obj, value)), None)) is not None:
        if not flags & UNSAVABLE:
            return False  # cloudpickle can take it.
        cure = (
            f"Rebuilding {cls}.{name} on load would lose the {kind_of(held)} that it holds. Keep that in another "
            f"attribute, make this one in {cls}.{HOOK}(), and list it in rebuild_on_load."
        )
        raise diagnosis.find_error(obj, {name: value}, cure) or SaveError.inside(cls, f".{name}. {cure}")
    if name not in _warned.setdefault(type(obj), set()):
        _warned[type(obj)].add(name)
        warn(_warning(obj, name, value))
    return True


def _warning(obj: object, name: str, value: object) -> str:
    start = f"{type(obj).__name__}.{name} ({kind_of(value)}) cannot be pickled. Loading will"
    end = f"to make a new one, so changes to it are lost. If that is fine, set rebuild_on_load = ({name!r},)."
    if hook := hook_name(obj):
        return f"{start} call {hook} {end}"
    return (
        f"{start} run the constructor {end} The constructor's other effects happen again too: what it writes through a "
        f"database, a C library or another program may overwrite the run's files. Define {HOOK}() to avoid that."
    )


def _is_experiment_state(value: object) -> bool:
    cls = type(value)
    is_env = callable(getattr(cls, "step", None)) and callable(getattr(cls, "reset", None))
    return is_env or issubclass(cls, np.ndarray) or graph.is_bulk_data(value)


@contextlib.contextmanager
def _rebuilding(obj: object, attributes: dict[str, Any], missing: list[str], by: str) -> Iterator[None]:
    """Surrounds a user's code that sets the `missing` ones among the `attributes` of `obj`."""
    moved = relocation.current.get()
    if earlier := attributes.get(MOVES):
        moved = relocation.Relocation([*earlier, *(moved.moves if moved else ())])
    with contextlib.ExitStack() as stack:
        stack.enter_context(relocation.applied(moved))
        for guard in guards:
            stack.enter_context(guard())
        try:
            yield
        except Exception as error:
            what = f"{type(obj).__name__}.{', '.join(missing)}"
            raise pickle.UnpicklingError(f"Cannot rebuild {what}: {by} gave {error!r}") from error
        if moved and moved.may_have_moved():
            for name in missing:
                old_paths.redirect_or_warn(f"{type(obj).__name__}.{name}", list(_held(obj, attributes.get(name))))
            if moved.moves:
                attributes[MOVES] = tuple(map(tuple, moved.moves))


def call_hook(obj: object, hook: str, missing: list[str]) -> None:
    """Have `obj`, whose other attributes are loaded, make the `missing` ones."""
    with _rebuilding(obj, vars(obj), missing, hook):
        getattr(obj, hook)()
    if unset := [name for name in missing if not hasattr(obj, name)]:
        raise pickle.UnpicklingError(f"{type(obj).__name__}.{hook} must set {', '.join(unset)}, which was not saved")


def run_constructor_again(obj: Any, attributes: dict[str, Any]) -> None:
    """Replace the MISSING `attributes` with what the constructor makes, and leave no other trace of its run.

    It runs on `obj` itself, so that a callback in a new attribute points at the loaded object, and on copies of the
    arguments, so that it cannot reset or change the loaded ones.
    """
    missing = [name for name, value in attributes.items() if value is MISSING]
    with _rebuilding(obj, attributes, missing, "running the constructor"):
        recorded: Any = Search(Purpose.COPYING).portable((attributes[ARGS], attributes[KWARGS]))
        args, kwargs = old_paths.replaced(copy.deepcopy(recorded, {id(obj): obj}))
        vars(obj).pop(ARGS, None)
        obj.__init__(*args, **kwargs)
        made = obj._attributes()
        attributes.update({name: made.pop(name) for name in missing})
        in_use = set(map(id, _held(obj, [attributes[name] for name in missing])))
        for name, value in made.items():
            if isinstance(value, io.IOBase) and not value.closed:
                value.flush()
                if id(value) in in_use and isinstance(attributes.get(name), io.IOBase):
                    attributes[name] = value  # A new attribute writes to it, and one file must have one handle.
        vars(obj).clear()
    dropped = {name: value for name, value in made.items() if attributes.get(name, value) is not value}
    for name in missing:
        if callable(attributes[name]):
            _point_at_loaded(obj, name, attributes, dropped)


def _point_at_loaded(obj: object, name: str, attributes: dict[str, Any], dropped: dict[str, object]) -> None:
    """Give the closures in a rebuilt function the loaded `attributes`, where they have the constructor's."""
    loaded = {id(value): attributes[key] for key, value in dropped.items() if _can_change(value)}
    for part in list(_held(obj, attributes[name])):
        if type(part) is types.FunctionType:
            cells = graph.captured(part).items()
            graph.fill_cells(part, {index: loaded[id(value)] for index, value in cells if id(value) in loaded})
    if _uses_any(obj, attributes[name], [value for key, value in dropped.items() if key not in (ARGS, KWARGS)]):
        cls = type(obj).__name__
        warn(
            f"{cls}.{name} was rebuilt by running the constructor, and acts on objects that the constructor has made "
            f"anew, not on the loaded ones. Make it in {cls}.{HOOK}() instead."
        )
