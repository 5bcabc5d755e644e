"""Reading a buffer's episodes one by one, also while it is being added to."""

import collections
from collections.abc import Callable, Iterable, Iterator

from rlframe.core.checks import Array
from rlframe.env.protocols import Path


class EpisodeReader(Iterator[Path]):
    """Gives the episodes as they were when it was made, and copies each only when it must.

    Args:
        episodes: The numbers of each episode's transitions. Both are in rising order.
        read: Makes a path of such numbers.
    """

    def __init__(self, episodes: Iterable[Array], read: Callable[[Array], Path]) -> None:
        self._unread = collections.deque(episodes)
        self._rescued = collections.deque[Path]()
        self._read = read

    def __next__(self) -> Path:
        if self._rescued:
            return self._rescued.popleft()
        if self._unread:
            return self._read(self._unread.popleft())
        raise StopIteration

    def rescue(self, oldest_kept: int) -> None:
        """Copy what is unread of the transitions before `oldest_kept`, which are about to be overwritten."""
        while self._unread and self._unread[0][0] < oldest_kept:
            self._rescued.append(self._read(self._unread.popleft()))
