"""Names for values whose type only the env's spaces, or the number of its members, can tell."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numpy as np

T = TypeVar("T")

Element: TypeAlias = Any
"""An element of a space: an array of a `Box`, an int of a `Discrete`, a dict of a `Dict` or a tuple of a `Product`."""

Observation: TypeAlias = Any
"""An element of the env's `observation_space`, most often an array. On a batch, each array has a row per member."""

Action: TypeAlias = Any
"""An element of the env's `action_space`, most often an array. On a batch, each array has a row per member."""

Numbers: TypeAlias = Any
"""A number for one env, and on a batch an array with one for each member."""

Bools: TypeAlias = Any
"""A bool for one env, and on a batch an array with one for each member."""

Terms: TypeAlias = dict[Any, Numbers]
"""The parts of a reward, or other entries of `info`, by name."""

Paths: TypeAlias = Any
"""A list of episodes, each a `Path` or a trainer's own dict of arrays."""

AnyEnv: TypeAlias = Any
"""An env or a batch whose class is not known, so that a type checker allows all of its own attributes."""

Integer: TypeAlias = int | np.integer[Any]
"""A whole number of Python's or NumPy's."""

AnySeed: TypeAlias = int | Any
"""An `Integer` for the method `seed`. It is not checked, so that an override may declare a plain `int`."""


def any_signature(method: Callable[..., T]) -> Callable[..., T]:
    """Has type checkers accept an override of `method` whatever its parameters. It changes nothing at run time."""
    return method
