"""The pickler that applies the table of savers to a whole object graph."""

import operator
from typing import Any, Protocol

from rlframe.serializable import table
from rlframe.serializable.graph import FunctionPickler
from rlframe.serializable.search import Purpose, SearchProtocol
from rlframe.serializable.stand_ins import SavesItself, StandIn


class Writable(Protocol):
    """Where a pickler writes."""

    def write(self, data: bytes, /) -> object: ...


class Discard:
    """A file that keeps nothing."""

    def write(self, data: bytes) -> None:
        pass


class SaverPickler(FunctionPickler):
    """cloudpickle with the savers. `met` has the Serializables and the values with a saver that it has come across."""

    def __init__(self, file: Writable, **options: object) -> None:
        super().__init__(file, protocol=5, **options)
        self.met: dict[int, object] = {}
        self._protocol = SearchProtocol(Purpose.SAVING)

    def reducer_override(self, obj: Any) -> Any:
        if issubclass(type(obj), StandIn):
            return operator.getitem, ((obj.original,), 0)
        if saver := table.saver_for(obj):
            self.met[id(obj)] = obj
            if reduction := saver.reduce(obj):
                return reduction
        if issubclass(type(obj), SavesItself):
            self.met[id(obj)] = obj
            return obj.__reduce_ex__(self._protocol)
        return super().reducer_override(obj)
