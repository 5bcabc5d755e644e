"""After a save has failed: the path from the saved object to the value that it failed on."""

import collections
import pickle
import types
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from rlframe.serializable import arguments, graph, table
from rlframe.serializable.errors import SaveError, kind_of
from rlframe.serializable.stand_ins import SavesItself, StandIn
from rlframe.serializable.survey import Asking, Purpose
from rlframe.serializable.table import ATOMS, CONTAINERS

RECORDED = ("__args", "__kwargs", arguments.ARGS, arguments.KWARGS)


class _Place(NamedTuple):
    value: Any
    path: str  # From the root, without its name.
    exact: bool = True  # False inside a function or the like, where the path stops.
    owner: object = None  # The nearest Serializable, and its attribute that the path goes through.
    attribute: str = ""


def find(root: object, state: dict[str, object] | None = None, cure: str | None = None) -> SaveError | None:
    """The error for the nearest part of `root` that cannot be saved. With `state`, only that is looked at.

    `cure` takes the place of the usual advice.
    """
    asking, seen = Asking.for_purpose(Purpose.SAVING), {id(root): root}
    queue, in_arguments = collections.deque([_Place(root, "")]), collections.deque[_Place]()
    while queue or in_arguments:
        place = (queue or in_arguments).popleft()
        try:
            if state is not None and place.value is root:
                found: Iterable[tuple[graph.Label, object]] = [((graph.ATTRIBUTE, k), v) for k, v in state.items()]
            else:
                found = list(_parts(place.value, asking))
        except Exception as error:
            return _refusal(root, place, error, cure)
        for label, part in found:
            if label and label[1] in RECORDED and isinstance(place.value, SavesItself):
                in_arguments.extend(_arguments(place) if not any(p.owner is place.value for p in in_arguments) else ())
            elif type(part) not in ATOMS and seen.setdefault(id(part), place) is place:
                seen[id(part)] = part
                queue.append(_inside(place, label, part))
    return None


def _parts(value: Any, asking: Asking) -> Iterator[tuple[graph.Label, object]]:
    if type(value) in CONTAINERS:
        return graph.contents(value)
    if isinstance(value, StandIn) or graph.is_bulk_data(value):
        return iter(())
    if isinstance(value, type):
        members = vars(value) if value.__module__ == "__main__" else {}
        return ((None, part) for name, part in members.items() if name != "_abc_impl")  # cloudpickle leaves that out.
    saver = table.saver_for(value)
    reduction: object = saver.reduce(value) if saver else None
    if reduction is None:
        reduction = value.__reduce_ex__(asking) if isinstance(value, SavesItself) else graph.own_reduction(value)
    return graph.parts(graph.listed(reduction)) if isinstance(reduction, tuple) else iter(())


def _inside(place: _Place, label: graph.Label, part: object) -> _Place:
    if label is None or not place.exact or isinstance(place.value, types.FunctionType):
        return place._replace(value=part, exact=False)
    if isinstance(place.value, SavesItself):
        place = place._replace(owner=place.value, attribute=str(label[1]))
    return place._replace(value=part, path=place.path + label[0].format(label[1]))


def _arguments(place: _Place) -> list[_Place]:
    found = arguments.named(place.value)
    return [_Place(value, f"{place.path}(argument {name or '*args'})", owner=place.value) for name, value in found]


def _refusal(root: object, place: _Place, error: Exception, cure: str | None) -> SaveError:
    if isinstance(error, SaveError) and error.detail is not None and place.exact:
        return SaveError.inside(type(root).__name__, place.path + error.detail)
    kind = kind_of(place.value)
    said = str(error).rstrip(".")
    if isinstance(error, SaveError):  # A saver has refused it, and has given the cure.
        detail = f"{place.path} ({kind}): {said}."
    else:
        said = said if isinstance(error, TypeError | pickle.PicklingError) else f"{type(error).__name__}: {said}"
        what = f" ({kind}): it" if place.exact else f": it holds a {kind}, which"
        detail = _as_argument(place, said) or f"{place.path}{what} cannot be pickled ({said}). {cure or _cure(place)}"
    refusal = SaveError.inside(type(root).__name__, detail)
    refusal.__cause__ = error
    return refusal


def _as_argument(place: _Place, said: str) -> str | None:
    for name, given in arguments.named(place.owner) if place.owner is not None else ():
        if given is place.value:
            to_owner = place.path.rpartition(f".{place.attribute}" if place.attribute else "(argument")[0]
            return (
                f"{to_owner}: its constructor argument {name or '*args'} ({kind_of(given)}) cannot be pickled "
                f"({said}). Pass what is needed to make it, and make it in __init__."
            )
    return None


def _cure(place: _Place) -> str:
    saver = "say how to save it with rlframe.register_saver"
    if not place.attribute:
        return f"Leave it out in its holder's __getstate__, or {saver}."
    return (
        f"The constructor did not put it into {type(place.owner).__name__}.{place.attribute}, so it cannot be made "
        f"again. Create it in __init__, leave it out in __getstate__, or {saver}."
    )
