"""Spaces made of other spaces."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from rlframe.core.aliases import Element
from rlframe.core.checks import Array
from rlframe.spaces.base import AnySpace, Elements, Space
from rlframe.spaces.box import Box


class _Composite(Space):
    """Subclasses say how an element is taken apart (`split`) and put together (`join`)."""

    def __init__(self, components: Iterable[Space]) -> None:
        self.components = tuple(components)
        if not self.components or not all(isinstance(part, Space) for part in self.components):
            raise TypeError(f"{type(self).__name__} needs one or more spaces, got {self.components}")

    def split(self, x: Element) -> list[Element]:
        """Return the parts of the element `x`, in the order of `components`."""
        raise NotImplementedError

    def join(self, parts: Iterable[Element]) -> Element:
        """Return the element that has these `parts`, given in the order of `components`."""
        raise NotImplementedError

    def _pairs(self, x: Any) -> Iterable[tuple[Space, Any]]:
        return zip(self.components, self.split(x), strict=True)

    def _draw(self, rng: np.random.Generator) -> Any:
        return self.join(space._draw(rng) for space in self.components)

    def contains(self, x: Element) -> bool:
        try:
            return all(space.contains(part) for space, part in self._pairs(x))
        except ValueError:
            return False

    def checked(self, name: str, x: Element, batch: tuple[int, ...] = ()) -> Element:
        return self.join(space.checked(name, part, batch) for space, part in self._pairs(x))

    @property
    def flat_dim(self) -> int:
        return sum(space.flat_dim for space in self.components)

    @property
    def bounds(self) -> tuple[Array, Array]:
        lows, highs = zip(*(space.bounds for space in self.components), strict=True)
        return np.concatenate(lows, axis=None), np.concatenate(highs, axis=None)

    def flatten_n(self, xs: Elements) -> Array:
        stacked = isinstance(xs, Mapping) or (isinstance(xs, tuple) and not (xs and all(map(self.contains, xs))))
        if stacked:
            columns = self.split(xs)
        else:
            rows = [self.split(x) for x in xs]
            columns = [[row[i] for row in rows] for i in range(len(self.components))]
        return np.hstack([space.flatten_n(column) for space, column in zip(self.components, columns, strict=True)])

    def unflatten(self, x: ArrayLike) -> Element:
        ends = np.cumsum([space.flat_dim for space in self.components])
        parts = np.split(self._matrix([x])[0], ends[:-1])
        return self.join(
            space.unflatten(part.astype(space.dtype) if isinstance(space, Box) else part)
            for space, part in zip(self.components, parts, strict=True)
        )

    def unflatten_n(self, xs: ArrayLike) -> list[Element]:
        return [self.unflatten(x) for x in self._matrix(xs)]

    def __eq__(self, other: Any) -> bool:
        return type(other) is type(self) and self.join(self.components) == other.join(other.components)

    def __hash__(self) -> int:
        return hash(frozenset(self.components))


class Product(_Composite):
    """Tuples with one element of each of several spaces. `space[i]` is the space of part `i`.

    Args:
        *components: The spaces, one by one or as a single list.
    """

    def __init__(self, *components: Space | Sequence[Space]) -> None:
        listed = len(components) == 1 and isinstance(components[0], list | tuple)
        super().__init__(cast(Sequence[Space], components[0] if listed else components))

    def split(self, x: Element) -> list[Element]:
        if not isinstance(x, tuple | list) or len(x) != len(self.components):
            raise ValueError(f"An element of {self} is a tuple of {len(self.components)} values, got {x!r}")
        return list(x)

    def join(self, parts: Iterable[Element]) -> tuple[Element, ...]:
        return tuple(parts)

    def __getitem__(self, index: int) -> AnySpace:
        return self.components[index]

    def __repr__(self) -> str:
        return f"Product({', '.join(map(repr, self.components))})"


class Dict(_Composite):
    """Dicts with one element of each of several named spaces. `space[name]` is the space of that part.

    The parts flatten in the order in which their names were given.

    Args:
        spaces: The spaces by name, as a dict or as pairs.
        **more: Further spaces, as keywords.
    """

    def __init__(self, spaces: Mapping[str, Space] | Iterable[tuple[str, Space]] = (), **more: Space) -> None:
        self.spaces: dict[str, Space] = dict(spaces, **more)
        super().__init__(self.spaces.values())

    def split(self, x: Element) -> list[Element]:
        if not isinstance(x, Mapping) or x.keys() != self.spaces.keys():
            raise ValueError(f"An element of this Dict has the keys {list(self.spaces)}, got {x!r}")
        return [x[key] for key in self.spaces]

    def join(self, parts: Iterable[Element]) -> dict[str, Element]:
        return dict(zip(self.spaces, parts, strict=True))

    def flat_indices(self) -> dict[str, range]:
        """Return where each part lies in a flattened element."""
        ends = itertools.accumulate(part.flat_dim for part in self.components)
        return {key: range(end - self[key].flat_dim, end) for key, end in zip(self.spaces, ends, strict=True)}

    def __getitem__(self, key: str) -> AnySpace:
        return self.spaces[key]

    def __repr__(self) -> str:
        return f"Dict({self.spaces})"
