"""Columns whose one-element parts pass for numbers, as all arrays' did before NumPy 2."""

from typing import Any

import numpy as np


class Column(np.ndarray):
    """A one-dimensional field of `model` or `model.data`, or what was computed from one.

    It is a NumPy array, and takes the same arguments. With one element, it also works in `float`, `int` and the
    functions of `math`, as every array did before NumPy 2.
    """

    def __float__(self) -> float:
        return float(self.item()) if self.size == 1 else super().__float__()

    def __int__(self) -> int:
        return int(self.item()) if self.size == 1 else super().__int__()

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False, /) -> Any:
        # Sums and the like are numbers, as they are for a plain array.
        return array[()] if array.ndim == 0 else super().__array_wrap__(array, context, return_scalar)

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        result = super().__array_function__(func, types, args, kwargs)
        return result.view(Column) if func is np.copy else result  # How old code gets a field that it may write.


def plain(observation: Any) -> Any:
    """`observation`, with a plain array for each `Column` in it."""
    if isinstance(observation, Column):
        return np.array(observation)
    if type(observation) is dict:
        return {key: plain(part) for key, part in observation.items()}
    if type(observation) in (tuple, list):
        return type(observation)(map(plain, observation))
    return observation
