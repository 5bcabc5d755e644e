"""What all spaces share: a random stream, and flattening."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from rlframe.core import trees
from rlframe.core.aliases import AnySeed, Element
from rlframe.core.checks import Array
from rlframe.core.randomness import GlobalStream, make_rng, overwrite_rng
from rlframe.serializable import Serializable

Stream = Callable[[], np.random.Generator]

Elements: TypeAlias = Any
"""A list of elements, or one element whose arrays have a leading axis, as a batch gives."""

_owner: contextvars.ContextVar[tuple[Stream, list["Space"]] | None] = contextvars.ContextVar("owner", default=None)


@contextlib.contextmanager
def sampling_from(stream: Stream) -> Iterator[None]:
    """Spaces made in the block sample from `stream()`. That is how an env's seed reaches the spaces it makes."""
    made: list[Space] = []
    token = _owner.set((stream, made))
    try:
        yield
    finally:
        _owner.reset(token)
    for space in made:
        if "rng" not in vars(space):
            space.rng = stream()


class GlobalUntilSeeded:
    """The stream that the spaces of one of rllab's envs share: the global `np.random`, until the env sets `source`."""

    def __init__(self) -> None:
        self.source: np.random.Generator | GlobalStream = GlobalStream()

    def __getattr__(self, name: str) -> object:
        if name.startswith("_") or name == "source":
            raise AttributeError(name)
        return getattr(self.source, name)


class _OwnersStream:
    """The random stream of `sample`, a `numpy.random.Generator`. A space that an env makes shares one with that env."""

    def __get__(self, space: Any, cls: type | None = None) -> Any:
        # Reached only if the space is sampled inside the `sampling_from` block that made it.
        if space is None:
            return self
        owner = _owner.get()
        space.rng = owner[0]() if owner else make_rng(None)
        return space.rng


class Space(Serializable):
    """A set of values, from which an env's observations or actions come.

    Use `Box`, `Discrete`, `Product` or `Dict`. A space of your own defines `_draw(rng)`, which returns a random
    element, and `contains`, `flat_dim`, `flatten_n` and `unflatten_n`.
    """

    rng: Any = _OwnersStream()

    def _construct(self, run_constructor: Callable[[], None]) -> None:
        super()._construct(run_constructor)
        if owner := _owner.get():
            owner[1].append(self)
        elif "rng" not in vars(self):
            self.rng = make_rng(None)

    def seed(self, seed: AnySeed | None = None) -> None:
        """Restart the random stream of `sample`.

        Args:
            seed: A whole number of at least 0. Without it, one is drawn from the global `np.random`.
        """
        self.rng = overwrite_rng(vars(self).get("rng"), make_rng(seed))

    def sample(self) -> Element:
        """Return a random element, drawn from `rng`."""
        return self._draw(self.rng)

    def _draw(self, rng: np.random.Generator) -> Any:
        raise NotImplementedError

    def contains(self, x: Element) -> bool:
        """Return whether `x`, which may be any object, is an element. `x in space` does the same."""
        raise NotImplementedError

    def __contains__(self, x: object) -> bool:
        return self.contains(x)

    @property
    def flat_dim(self) -> int:
        """The length of a flattened element."""
        raise NotImplementedError

    @property
    def bounds(self) -> tuple[Array, Array]:
        """The least and greatest values: of an element for a Box, and of a flattened element otherwise."""
        raise NotImplementedError

    def flatten(self, x: Element) -> Array:
        """Return the element `x` as a vector of length `flat_dim`."""
        return self.flatten_n([x])[0]

    def unflatten(self, x: ArrayLike) -> Element:
        """Return the element that `flatten` turns into the vector `x`."""
        rows: Any = [x]
        return trees.take(self.unflatten_n(rows), 0)

    def flatten_n(self, xs: Elements) -> Array:
        """Flatten many elements at once.

        Args:
            xs: A list of elements, or one element whose arrays have a leading axis, as a batch gives.

        Returns:
            A matrix with one row of length `flat_dim` for each element.
        """
        raise NotImplementedError

    def unflatten_n(self, xs: ArrayLike) -> Elements:
        """Undo `flatten_n`.

        Args:
            xs: A matrix with one row of length `flat_dim` for each element.

        Returns:
            The elements, as an array for a `Box` or a `Discrete`, and as a list for a `Product` or a `Dict`.
        """
        raise NotImplementedError

    def checked(self, name: str, x: Element, batch: tuple[int, ...] = ()) -> Element:
        """Check a value that is meant for this space, such as an action. Floats may lie beyond the bounds of a `Box`.

        Args:
            name: What an error calls the value.
            x: The value.
            batch: The lengths of the leading axes that `x` must have. `()` means one element.

        Returns:
            `x` in this space's usual form, such as an array in place of a list.

        Raises:
            ValueError: If `x` has the wrong shape, is not finite, or is not among the space's whole numbers.
        """
        return x

    def _matrix(self, xs: Any) -> Array:
        matrix = np.asarray(xs)
        if matrix.size and matrix.shape[1:] != (self.flat_dim,):
            raise ValueError(f"A flattened element of {self} has shape ({self.flat_dim},), got {matrix.shape[1:]}")
        return matrix.reshape(len(matrix), self.flat_dim)


if TYPE_CHECKING:

    class SomeSpace(Space, Any):
        """A space of unknown kind: it has the methods of `Space`, and may have those of any subclass, such as `low`."""

    AnySpace: TypeAlias = SomeSpace | Any
else:
    AnySpace = Space
