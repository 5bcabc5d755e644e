"""Values that stand for another's memory or identity, which pickle would turn into copies."""

import operator
from typing import Any

import numpy as np

from rlframe.serializable.table import Reduction, saves, set_attributes

SAVING_METHODS = ("__reduce__", "__reduce_ex__", "__setstate__")


@saves("numpy.ndarray", everywhere=False)
def _reduce_array_subclass(array: np.ndarray) -> Reduction | None:
    """As a plain array, which keeps its strides and what it shares, and the attributes, which NumPy would drop."""
    cls = type(array)
    if cls is np.ndarray or array.dtype.hasobject:
        return None
    saves_itself = any(getattr(cls, name) is not getattr(np.ndarray, name) for name in SAVING_METHODS)
    if saves_itself and cls is not np.ma.MaskedArray:
        return None
    attributes = {} if isinstance(array, np.memmap) else dict(getattr(array, "__dict__", {}))
    return np.ndarray.view, (np.asarray(array), cls), attributes or None, None, None, set_attributes


@saves("numpy.void", everywhere=False)
def _reduce_row(row: np.void) -> Reduction | None:
    """A row of a structured array is a view of it."""
    if row.base is None or row.dtype.hasobject or not row.dtype.names or not row.dtype.itemsize:
        return None
    return operator.getitem, (np.frombuffer(row, row.dtype), 0)


@saves("weakref.ProxyType", "weakref.CallableProxyType", everywhere=False)
def _reduce_proxy(proxy: object) -> Reduction:
    """It loads as the object itself, which nothing else in the checkpoint may keep alive."""
    return operator.getitem, ((behind(proxy),), 0)


def behind(proxy: Any) -> object:
    """The object of a `weakref.proxy`."""
    return proxy.__reduce_ex__.__self__
