"""Values that a load makes by calling something, such as a function with a cache around it."""

import contextlib
import functools
import operator
import pkgutil
from collections.abc import Callable
from typing import Any

from rlframe.core.checks import warn
from rlframe.serializable.table import Reduction, saves


class Call:
    """A part of a reduction that loads as `function(*arguments)`."""

    def __init__(self, function: Callable[..., object], arguments: tuple[object, ...]) -> None:
        self.function, self.arguments = function, arguments

    def __reduce__(self) -> Reduction:
        return self.function, self.arguments


@saves("functools._lru_cache_wrapper", costly=True)
def _reduce_cached_function(cached: Any) -> Reduction | None:
    """Its own pickle is its name, which a cache around a bound method or a closure does not have."""
    with contextlib.suppress(ImportError, AttributeError, ValueError):
        is_in_scripts_class = cached.__module__ == "__main__" and "." in cached.__qualname__  # Saved with the class.
        if not is_in_scripts_class and pkgutil.resolve_name(f"{cached.__module__}:{cached.__qualname__}") is cached:
            return None
    if cached.cache_info().currsize:
        warn(
            f"The cache of {getattr(cached, '__qualname__', 'a function')} loads empty. If the function can give "
            "another result for the same arguments, the resume is not exact: keep its results in a dict instead."
        )
    options = cached.cache_parameters()
    return operator.call, (Call(functools.lru_cache, (options["maxsize"], options["typed"])), cached.__wrapped__)
