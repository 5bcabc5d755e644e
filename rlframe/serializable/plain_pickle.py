"""One search for all the Serializables that a plain pickler saves, and none that two picklers share.

Without it, a thousand Serializables that point at one plain object would search that a thousand times. A pickler does
not tell `__reduce_ex__` who it is, but its memo does: it reduces an object only if it has not saved that one before.
So each state begins with a marker, which holds a search. A pickler that skips the marker owns it. Any other gets a new
one. Only memos keep markers alive, so a search ends with its pickler.
"""

import collections
import functools
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any, SupportsIndex

from rlframe.serializable.search import Purpose, Search
from rlframe.serializable.table import Reduction


class _Marker:
    """Loads as an empty tuple."""

    _thread = threading.local()

    def __init__(self, *, is_new: bool) -> None:
        self.search, self.is_new = Search(Purpose.PICKLING), is_new

    @classmethod
    def latest(cls) -> "_Marker":
        """The marker that this thread saved last, or else one that no pickler owns."""
        reference = getattr(cls._thread, "latest", None)
        return (reference and reference()) or cls(is_new=False)

    def __reduce__(self) -> Reduction:
        if not self.is_new:
            return tuple, (_Marker(is_new=True),)
        self.is_new, self._thread.latest = False, weakref.ref(self)
        return tuple, ()


class LazyState(collections.UserDict[str, Any]):
    """The dict that `make` gives for the pickler's search. If a subclass reads it first, it has a search of its own."""

    def __init__(self, make: Callable[[Search], dict[str, Any]]) -> None:
        self._state_for = make

    @functools.cached_property
    def data(self) -> dict[str, Any]:  # type: ignore[override]
        return self._state_for(Search(Purpose.PICKLING))

    def __or__(self, other: Mapping[str, Any]) -> "LazyState":  # type: ignore[override]
        return LazyState(lambda search: self._with(search) | dict(other))

    def __reduce_ex__(self, protocol: SupportsIndex) -> Reduction:
        def items() -> Iterator[tuple[str, Any]]:  # It starts once the marker is saved.
            yield from self._with(_Marker.latest().search).items()

        return dict, (_Marker.latest(),), None, None, items()

    def _with(self, search: Search) -> dict[str, Any]:
        return self.data if "data" in vars(self) else self._state_for(search)
