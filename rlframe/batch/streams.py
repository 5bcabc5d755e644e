"""Each member's own global random state."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.random.mtrand import set_bit_generator

from rlframe.core.randomness import numpy_stream_set_aside


@contextlib.contextmanager
def own_streams(seeds: list[int], streams: list[Any]) -> Iterator[Callable[[int], None]]:
    """Gives `enter(index)`, after which the global random state is that member's. `streams` is updated in place."""

    def enter(index: int) -> None:
        if streams[index] is None:
            streams[index] = np.random.MT19937([seeds[index], 1])
        set_bit_generator(streams[index])

    with numpy_stream_set_aside():
        yield enter
