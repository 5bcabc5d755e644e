"""What all spaces share: a random stream, and flattening."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from rlframe.core import trees
from rlframe.core.checks import Array
from rlframe.core.randomness import make_rng, overwrite_rng
from rlframe.serializable import Serializable

Stream = Callable[[], np.random.Generator]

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


class _OwnersStream:
    """The `rng` of a space that is sampled inside the `sampling_from` block that made it."""

    def __get__(self, space: Any, cls: type | None = None) -> Any:
        if space is None:
            return self
        owner = _owner.get()
        space.rng = owner[0]() if owner else make_rng(None)
        return space.rng


class Space(Serializable):
    """A set of values. Subclasses define `_draw`, `contains`, `flat_dim`, `flatten_n` and `unflatten_n`."""

    rng: Any = _OwnersStream()

    def _construct(self, run_constructor: Callable[[], None]) -> None:
        super()._construct(run_constructor)
        if owner := _owner.get():
            owner[1].append(self)
        elif "rng" not in vars(self):
            self.rng = make_rng(None)

    def seed(self, seed: int | None = None) -> None:
        self.rng = overwrite_rng(vars(self).get("rng"), make_rng(seed))

    def sample(self) -> Any:
        """A random element."""
        return self._draw(self.rng)

    def _draw(self, rng: np.random.Generator) -> Any:
        raise NotImplementedError

    def contains(self, x: Any) -> bool:
        raise NotImplementedError

    def __contains__(self, x: Any) -> bool:
        return self.contains(x)

    @property
    def flat_dim(self) -> int:
        """The length of a flattened element."""
        raise NotImplementedError

    @property
    def bounds(self) -> tuple[Array, Array]:
        """The least and greatest values: of an element for a Box, and of a flattened element otherwise."""
        raise NotImplementedError

    def flatten(self, x: Any) -> Array:
        return self.flatten_n([x])[0]

    def unflatten(self, x: Any) -> Any:
        return trees.take(self.unflatten_n([x]), 0)

    def flatten_n(self, xs: Any) -> Array:
        """Many elements as the rows of a matrix."""
        raise NotImplementedError

    def unflatten_n(self, xs: Any) -> Any:
        raise NotImplementedError

    def checked(self, name: str, x: Any, batch: tuple[int, ...] = ()) -> Any:
        """`x` in this space's usual form, with the leading axes `batch`. Refuses wrong shapes and non-finite values."""
        return x

    def _matrix(self, xs: Any) -> Array:
        matrix = np.asarray(xs)
        if matrix.size and matrix.shape[1:] != (self.flat_dim,):
            raise ValueError(f"A flattened element of {self} has shape ({self.flat_dim},), got {matrix.shape[1:]}")
        return matrix.reshape(len(matrix), self.flat_dim)
