"""Reading a buffer's episodes one by one, also while it is being added to."""

import collections
import weakref
from typing import Any, Protocol, Self

from rlframe.core.checks import Array
from rlframe.env.protocols import Path
from rlframe.replay.chain import ObservationChain
from rlframe.serializable import Serializable


class EpisodeSource(Protocol):
    """What a reader needs of a buffer."""

    _chain: ObservationChain
    _episode_readers: "weakref.WeakSet[EpisodeReader] | None"

    def _episode_path(self, numbers: Array) -> Path: ...


class EpisodeReader(Serializable):
    """Gives the episodes that `buffer` held when this was made, and copies each only when it must."""

    def __init__(self, buffer: EpisodeSource) -> None:
        self.buffer = buffer
        self.unread = collections.deque(buffer._chain.episodes())  # The numbers of each one's transitions.
        self.rescued = collections.deque[Path]()
        self._watch_buffer()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._watch_buffer()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Path:
        if self.rescued:
            return self.rescued.popleft()
        if self.unread:
            return self.buffer._episode_path(self.unread.popleft())
        raise StopIteration

    def rescue(self, oldest_kept: int) -> None:
        """Copy the unread episodes that begin before `oldest_kept`: they are about to be overwritten."""
        while self.unread and self.unread[0][0] < oldest_kept:
            self.rescued.append(self.buffer._episode_path(self.unread.popleft()))

    def _watch_buffer(self) -> None:
        self.buffer._episode_readers = weakref.WeakSet([*(self.buffer._episode_readers or ()), self])
