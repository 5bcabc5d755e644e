"""The parts of `Dict` and `Product` observations, by key, however deeply they are nested."""

from collections.abc import Mapping
from typing import TypeAlias

from rlframe.core.aliases import Element
from rlframe.spaces import Box, Dict, Product, Space

Key: TypeAlias = str | int | tuple[str | int, ...]
"""A part's name in a `Dict` or its position in a `Product`. For a nested part, a tuple of those that lead to it."""


def float_boxes(space: Space) -> dict[Key, Box]:
    """The parts of `space` that are a `Box` of floats."""
    return {key: part for key, part in spaces(space).items() if isinstance(part, Box) and part.dtype.kind == "f"}


def spaces(space: Space, path: tuple[str | int, ...] = ()) -> dict[Key, Space]:
    """The parts of `space` that have no parts themselves."""
    if not isinstance(space, Dict | Product):
        return {_key(path): space}
    return {key: leaf for name, part in _named(space) for key, leaf in spaces(part, (*path, name)).items()}


def split(space: Space, value: Element, path: tuple[str | int, ...] = ()) -> dict[Key, Element]:
    """The parts of `value`, which must have the structure of `space`."""
    if not isinstance(space, Dict | Product):
        return {_key(path): value}
    found = {}
    for (name, part), item in zip(_named(space), space.split(value), strict=True):
        found.update(split(part, item, (*path, name)))
    return found


def joined(space: Space, values: Mapping[Key, Element], path: tuple[str | int, ...] = ()) -> Element:
    """The inverse of `split`."""
    if not isinstance(space, Dict | Product):
        return values[_key(path)]
    return space.join([joined(part, values, (*path, name)) for name, part in _named(space)])


def replaced(space: Space, new: Mapping[Key, Space], path: tuple[str | int, ...] = ()) -> Space:
    """A space like `space`, with the parts `new` in place of its own."""
    if not isinstance(space, Dict | Product):
        return new.get(_key(path), space)
    components = [replaced(part, new, (*path, name)) for name, part in _named(space)]
    return Dict(space.join(components)) if isinstance(space, Dict) else Product(components)


def _named(space: Dict | Product) -> list[tuple[str | int, Space]]:
    return list(space.spaces.items() if isinstance(space, Dict) else enumerate(space.components))


def _key(path: tuple[str | int, ...]) -> Key:
    return path[0] if len(path) == 1 else path
