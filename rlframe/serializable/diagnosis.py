"""After a save has failed: the path from the saved object to the value that it failed on."""

import pickle
import types
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from rlframe.serializable import arguments, graph, table
from rlframe.serializable.errors import SaveError, kind_of
from rlframe.serializable.search import Purpose, SearchProtocol
from rlframe.serializable.stand_ins import SavesItself, StandIn

RECORDED = ("__args", "__kwargs", arguments.ARGS, arguments.KWARGS)


class _Place(NamedTuple):
    value: Any
    path: str  # From the root, without its name.
    exact: bool = True  # False inside a function or the like, where the path stops.
    owner: object = None  # The nearest Serializable, and its attribute that the path goes through.
    attribute: str = ""

    def inside(self, label: graph.Label, part: object) -> "_Place":
        if label is None or not self.exact or isinstance(self.value, type | types.FunctionType):
            return _Place(part, self.path, False, self.owner, self.attribute)
        owner = (self.value, str(label[1])) if isinstance(self.value, SavesItself) else (self.owner, self.attribute)
        return _Place(part, self.path + label[0].format(label[1]), True, *owner)


def find_error(root: object, state: dict[str, object] | None = None, cure: str | None = None) -> SaveError | None:
    """The error for the nearest part of `root` that cannot be saved. With `state`, only that is looked at.

    `cure` takes the place of the usual advice.
    """
    protocol = SearchProtocol(Purpose.SAVING)
    starts = [_Place(root, "")]  # Constructors' arguments follow: a value is better known by an attribute.
    places: dict[int, _Place] = {}
    seen: dict[int, object] = {}

    def parts(value: object) -> Iterator[object]:
        place = places[id(value)]
        given = (None, (), state) if state is not None and value is root else None
        for label, part in graph.saved_parts(table.padded(given)) if given else _saved_parts(value, protocol):
            if label and label[1] in RECORDED and isinstance(value, SavesItself):
                named = arguments.named(value)
                starts.extend(_Place(v, f"{place.path}(argument {name or '*args'})", owner=value) for name, v in named)
            else:
                places.setdefault(id(part), place.inside(label, part))
                yield part

    for start in starts:
        if id(start.value) not in seen and not graph.is_leaf(start.value):
            places[id(start.value)] = place = start
            try:
                for value in graph.walk(start.value, parts, seen):
                    place = places[id(value)]
            except Exception as error:
                return _refusal(root, place, error, cure)
    return None


def _saved_parts(value: Any, protocol: SearchProtocol) -> Iterable[tuple[graph.Label, object]]:
    if type(value) in table.CONTAINERS:
        return graph.contents(value)
    if isinstance(value, StandIn) or graph.is_bulk_data(value):
        return ()
    saver = table.saver_for(value)
    reduction = graph.listed(saver and saver.reduce(value)) or graph.own_reduction(value, protocol)
    return graph.saved_parts(reduction) if reduction else ()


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
        f"The constructor did not put it into {type(place.owner).__name__}.{place.attribute}, so it cannot be "
        f"rebuilt. Create it in __init__, leave it out in __getstate__, or {saver}."
    )
