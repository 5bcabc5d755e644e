"""Random numbers for hooks that serve one member or many at once."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import xxhash
from numpy.typing import ArrayLike

from rlframe.core.aliases import Numbers
from rlframe.core.checks import Array

Size: TypeAlias = int | tuple[int, ...] | None

# SplitMix64 (Steele, Lea and Flood, 2014): a stream is a counter that grows by GAMMA, and is then mixed. So a member's
# state is one number, and NumPy draws for all members at once.
GAMMA = 0x9E3779B97F4A7C15
_MIXING = [(np.uint64(30), np.uint64(0xBF58476D1CE4E5B9)), (np.uint64(27), np.uint64(0x94D049BB133111EB))]
_LAST_SHIFT, _SPARE_BITS = np.uint64(31), np.uint64(11)
_MAX_INTEGERS = 1 << 53


def first_counter(rng: Any) -> int:
    """Where the stream of a member starts whose `rng` has just been seeded. A `Generator` does not advance."""
    entropy = repr(rng.bit_generator.state).encode() if isinstance(rng, np.random.Generator) else rng.bytes(16)
    return xxhash.xxh3_64_intdigest(entropy)


def stride(draws: int) -> int:
    """How far a counter moves in `draws` draws."""
    return draws * GAMMA % 2**64


class MemberRng:
    """Random numbers for hooks that serve one member or many. An env has them as `self.member_rng`.

    Each member draws from its own stream, which is saved, and which its seed fixes. `size` is that of one member's
    draw. In a batch the result has the leading axis too. Parameters broadcast against the result, so a number per
    member is given as `sigma[..., None]`. Each call advances the stream of every member: draw unconditionally, and
    select with `np.where`.

    Args:
        take_counters: The env's function that advances its members' streams by a number of draws, and returns where
            they stood.
    """

    def __init__(self, take_counters: Callable[[int], Array]) -> None:
        self._take_counters = take_counters

    def random(self, size: Size = None) -> Numbers:
        """Draw numbers uniformly from 0 up to 1.

        Args:
            size: The shape of one member's draw. None gives one number.

        Returns:
            The numbers, in a batch with a leading axis.
        """
        return self._fractions(size, 1)[0]

    def uniform(self, low: ArrayLike = 0.0, high: ArrayLike = 1.0, size: Size = None) -> Numbers:
        """Draw numbers uniformly from a range.

        Args:
            low: The start of the range.
            high: Its end.
            size: The shape of one member's draw. None gives one number.

        Returns:
            The numbers, in a batch with a leading axis.
        """
        fractions = self.random(size)
        return _fitting(low + np.subtract(high, low) * fractions, fractions)

    def normal(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None) -> Numbers:
        """Draw numbers from a normal distribution.

        Args:
            loc: Its mean.
            scale: Its standard deviation.
            size: The shape of one member's draw. None gives one number.

        Returns:
            The numbers, in a batch with a leading axis.
        """
        fractions = self._fractions(size, 2)
        standard = (np.sqrt(-2 * np.log(1 - fractions[:1])) * np.cos(2 * np.pi * fractions[1:]))[0]  # Box and Muller.
        return _fitting(loc + np.multiply(scale, standard), standard)

    def integers(
        self, low: ArrayLike, high: ArrayLike | None = None, size: Size = None, *, endpoint: bool = False
    ) -> Numbers:
        """Draw whole numbers uniformly from a range.

        Args:
            low: The least number. Without `high` it is the end of the range, which then starts at 0.
            high: The end of the range.
            size: The shape of one member's draw. None gives one number.
            endpoint: Whether the end itself can be drawn.

        Returns:
            The numbers, in a batch with a leading axis.
        """
        least, bound = np.asarray(0 if high is None else low), np.asarray(low if high is None else high)
        choices = bound - least + endpoint
        if choices.dtype.kind not in "iu" or np.any(choices < 1) or np.any(choices > _MAX_INTEGERS):
            raise ValueError(
                f"integers needs whole numbers with low < high, at most 2**53 apart; got {least} and {bound}"
            )
        fractions = self.random(size)
        return _fitting(least + (fractions * choices).astype(np.int64), fractions)

    def _fractions(self, size: Size, sets: int) -> Array:
        """`sets` arrays, each contiguous, so that NumPy's functions treat one member as they do many."""
        shape = () if size is None else (size,) if isinstance(size, int | np.integer) else tuple(size)
        each = math.prod(shape)
        counters = self._take_counters(int(sets * each))
        steps = np.arange(1, sets * each + 1, dtype=np.uint64) * np.uint64(GAMMA)
        bits = counters.reshape(-1, 1) + steps.reshape(sets, 1, each)
        for shift, factor in _MIXING:
            bits ^= bits >> shift
            bits *= factor
        bits ^= bits >> _LAST_SHIFT
        return ((bits >> _SPARE_BITS) * 2.0**-53).reshape(sets, *counters.shape, *shape)


def _fitting(result: Any, drawn: Any) -> Any:
    if np.shape(result) != np.shape(drawn):
        raise ValueError(
            f"The parameters would give member_rng's draw of shape {np.shape(drawn)} the shape {np.shape(result)}. "
            "Pass size=, the shape of one member's draw, and write a number per member as sigma[..., None]."
        )
    return result
