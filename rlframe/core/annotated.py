"""Functions whose annotations name what does not exist when the program runs, which Python 3.14 allows.

An example is a class that is imported only under `TYPE_CHECKING`. Reading such annotations raises NameError.
"""

import inspect
import sys
import types
from collections.abc import Callable

if sys.version_info >= (3, 14):
    import annotationlib


def signature(function: Callable[..., object], follow_wrapped: bool = True) -> inspect.Signature:
    """`inspect.signature`, with a forward reference for each name that does not exist."""
    if inspect.ismethod(function) and (written := getattr(function, "counts", None)):
        function = types.MethodType(written, function.__self__)  # The episode clock is no decorator of the user's.
    if sys.version_info >= (3, 14):
        kind = annotationlib.Format.FORWARDREF
        return inspect.signature(function, follow_wrapped=follow_wrapped, annotation_format=kind)
    return inspect.signature(function, follow_wrapped=follow_wrapped)


def readable(function: types.FunctionType) -> types.FunctionType:
    """`function`, or a copy with its annotations as text if cloudpickle could not read them."""
    if sys.version_info >= (3, 14):
        try:
            function.__annotations__  # noqa: B018
        except NameError:
            twin = types.FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
            for name in ("name", "qualname", "module", "doc", "defaults", "kwdefaults", "dict"):
                setattr(twin, f"__{name}__", getattr(function, f"__{name}__"))
            twin.__annotations__ = annotationlib.get_annotations(function, format=annotationlib.Format.STRING)
            return twin
    return function
