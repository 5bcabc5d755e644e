"""Each member's own global random state: what `np.random` and `random` are inside it."""

import contextlib
import contextvars
import random
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from rlframe.batch import routing
from rlframe.core.checks import Array
from rlframe.physics.protocol import NotNative

Streams: TypeAlias = np.random.BitGenerator | tuple[np.random.BitGenerator | None, random.Random] | None
"""What a member has used so far: nothing, `np.random` alone, or `random` and perhaps `np.random`."""

SHARED_SOURCES = {
    "torch": (
        "PyTorch's global random state changed while members of a batch ran. It cannot be split among them, so what "
        "they draw depends on the backend and is not saved with the batch. Give each env its own torch.Generator."
    ),
    "random": (
        "The shared state of Python's random module changed while members of a batch ran, so what they draw depends "
        "on the backend and is not saved with the batch. A name bound by `from random import random` (or getrandbits, "
        "seed, setstate) bypasses a member's own stream: write random.random(), or draw from self.rng."
    ),
}

NAMES = {"torch": "PyTorch", "random": "the module random"}

held_warnings: contextvars.ContextVar[list[str] | None] = contextvars.ContextVar("held_warnings", default=None)
"""Where a worker collects the warnings that are for its parent to give."""


class _Turn:
    """One member's turn to run. Its streams are made when it first draws."""

    __slots__ = ("index", "seeds", "streams", "used_numpy")

    def __init__(self, seeds: list[int] | Array, streams: list[Streams] | Array, index: int) -> None:
        self.seeds, self.streams, self.index, self.used_numpy = seeds, streams, index, False

    def numpy_stream(self) -> np.random.BitGenerator:
        self.used_numpy = True
        return numpy_stream(self.seeds, self.streams, self.index)

    def python_stream(self) -> random.Random:
        entry = self.streams[self.index]
        if not isinstance(entry, tuple):
            # The offset sets it apart from the constructor's stream.
            entry = self.streams[self.index] = entry, random.Random(self.seeds[self.index] + 2**64)
        return entry[1]


def numpy_stream(seeds: list[int] | Array, streams: list[Streams] | Array, index: int) -> np.random.BitGenerator:
    """What `np.random` draws from in member `index`."""
    entry = streams[index]
    stream = entry[0] if isinstance(entry, tuple) else entry
    if stream is None:
        stream = np.random.MT19937([seeds[index], 1])
        streams[index] = (stream, entry[1]) if isinstance(entry, tuple) else stream
    return stream


@contextlib.contextmanager
def own_streams(seeds: list[int] | Array, streams: list[Streams] | Array) -> Iterator[Callable[[int], None]]:
    """Gives `enter(index)`, after which this thread's global random state is that member's.

    `streams` is updated in place. The entry of a member that never draws stays None. Warns if the block has drawn
    from a source that cannot be split.
    """
    with _taking_turns(seeds, streams) as enter:
        draws, before = routing.programs_draws, _shared_states()
        yield enter
        after = _shared_states()
        if routing.programs_draws != draws:
            del before["random"]
    for source, state in before.items():
        if after[source] != state:
            warn(SHARED_SOURCES[source])


@contextlib.contextmanager
def constructor_streams(seed: int) -> Iterator[None]:
    """In the block, this thread's global random state is the one that a member's constructor gets from `seed`."""
    with _taking_turns([seed], [(np.random.MT19937([seed, 0]), random.Random(seed))]) as enter:
        enter(0)
        yield


@contextlib.contextmanager
def refusing_draws() -> Iterator[None]:
    """Raise NotNative if the block, which serves many members at once, draws from a global source."""
    used: list[Streams] = [None]
    with _taking_turns([0], used) as enter:
        before = _shared_states()
        enter(0)
        yield
        after = _shared_states()
    sources = [] if used[0] is None else ["the module random" if isinstance(used[0], tuple) else "np.random"]
    if threading.active_count() == 1:  # Otherwise another thread may have drawn.
        sources += [NAMES[source] for source, state in before.items() if after[source] != state]
    if sources:
        raise _drawn_from(sources[0])


def refuse_moves(before: tuple[bytes, bytes], after: tuple[bytes, bytes]) -> None:
    """The `routing.positions` have moved while hooks ran. Raise NotNative, unless another thread may have drawn."""
    if threading.active_count() == 1:
        raise _drawn_from("np.random" if before[0] != after[0] else NAMES["random"])


def _drawn_from(source: str) -> NotNative:
    return NotNative(f"a hook draws from {source} for all members at once. Use self.member_rng")


def warn(message: str) -> None:
    if (held := held_warnings.get()) is None:
        warnings.warn(message, RuntimeWarning, stacklevel=1)  # From one line, so that Python shows it once.
    elif message not in held:
        held.append(message)


@contextlib.contextmanager
def _taking_turns(seeds: list[int] | Array, streams: list[Streams] | Array) -> Iterator[Callable[[int], None]]:
    running, outer = routing.running, routing.running.owner
    turn: _Turn | None = None

    def enter(index: int) -> None:
        nonlocal turn
        if turn is not None and turn.used_numpy:
            routing.forget(turn)
        running.owner = turn = _Turn(seeds, streams, index)

    try:
        routing.begin(enter)
        yield enter
    finally:
        running.owner = outer
        try:
            if turn is not None:
                routing.forget(turn)
        finally:
            routing.end(enter)


def _shared_states() -> dict[str, object]:
    # The base class's method leaves out the value that `gauss` keeps, which is routed.
    states: dict[str, object] = {"random": super(random.Random, routing.SHARED_RANDOM).getstate()}
    if (torch := sys.modules.get("torch")) and hasattr(torch, "default_generator") and hasattr(torch, "cuda"):
        generators = torch.default_generator, *torch.cuda.default_generators
        states["torch"] = [generator.get_state().numpy().tobytes() for generator in generators]
    return states
