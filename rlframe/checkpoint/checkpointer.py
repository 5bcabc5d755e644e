"""Checkpointer: resume if there is something to resume, save as you go, and stop when asked to."""

import math
import signal
import time
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self, TypeVar

from rlframe.checkpoint import manifest, stop_signals
from rlframe.checkpoint.files import AnyPath, Loaded
from rlframe.checkpoint.folder import RunFolder
from rlframe.core.checks import count, real
from rlframe.core.randomness import restore_global_state

T = TypeVar("T")


class Checkpointer:
    """Keeps the newest `keep` checkpoints of a run in `folder`, writing only what changed.

    With `every`, a save within that many seconds of the last one is skipped. `rename` is as in `load`.
    Inside `with`, SIGTERM, SIGUSR1 and a first Ctrl-C set `stop_requested` and `stop_signal`. A read-only
    folder can be loaded from.
    """

    def __init__(
        self, folder: AnyPath, keep: int = 3, every: float | None = None, *, rename: Mapping[str, str] | None = None
    ) -> None:
        self.keep = count("keep", keep)
        self.every = 0.0 if every is None else real("every", every, low=0)
        self.rename = rename
        self.folder = Path(folder).expanduser().resolve()
        self._stop_requested = False
        self.stop_signal: signal.Signals | None = None
        self._store = RunFolder(self.folder)
        self._store.lock()
        self._settings: dict[str, str] | None = None
        self._last_save = -math.inf
        self._skipped: list[Any] = []
        self._listeners: list[stop_signals.Listener] = []

    @property
    def stop_requested(self) -> bool:
        """Whether the run has been asked to stop. From then on no `save` is skipped, and leaving writes nothing."""
        stop_signals.reclaim()
        return self._stop_requested

    @stop_requested.setter
    def stop_requested(self, requested: bool) -> None:
        self._stop_requested = requested

    def load_or_create(self, factory: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        """The saved object, with the global random states as they were, or else `factory(*args, **kwargs)`."""
        wanted = manifest.settings_of(factory, args, kwargs)
        loaded = self._resume()
        if loaded is None:
            self._store.lock(to_write=True)  # A new run that could never be saved should fail now.
            self._settings = wanted
            return factory(*args, **kwargs)
        saved = self._settings or manifest.recorded_settings(loaded.obj, factory)
        for name, value in wanted.items():
            if saved.get(name, value) != value:
                warnings.warn(
                    f"{name} is {value} now, but the run in {self.folder} goes on with its saved {name}={saved[name]}.",
                    stacklevel=2,
                )
        return loaded.obj

    def load(self) -> Any:
        """The saved object, with the global random states as they were. None if the folder has no checkpoint."""
        loaded = self._resume()
        return None if loaded is None else loaded.obj

    def _resume(self) -> Loaded | None:
        self._store.lock()
        if loaded := self._store.load(self.rename):
            self._settings = loaded.reader.manifest.get("settings")
            restore_global_state(loaded.random_state)
        return loaded

    def save(self, obj: Any, *, force: bool = False) -> Path | None:
        """Write a checkpoint and return its path, or None if `every` skipped it. A stop request overrides `every`."""
        if not (self.stop_requested or force) and time.monotonic() - self._last_save < self.every:
            self._skipped = [obj]
            return None
        path = self._store.save(obj, self.keep, {"settings": self._settings})
        self._last_save, self._skipped = time.monotonic(), []
        return path

    def close(self) -> None:
        """Write the save that was last skipped, unless a stop has been requested since, and release the folder."""
        try:
            if self._skipped and not self.stop_requested:  # A loop may be left in mid-iteration on a request.
                self.save(self._skipped[0], force=True)
        finally:
            self._store.unlock()

    def __enter__(self) -> Self:
        self._store.lock()
        self._listeners.append(stop_signals.Listener(self._request_stop))
        return self

    def __exit__(self, exception_type: type[BaseException] | None, *_: object) -> None:
        if exception_type is not None:
            self._skipped = []  # The object may be halfway through an iteration.
        try:
            self.close()
        finally:
            if self._listeners:
                self._listeners.pop().close()

    def __reduce__(self) -> Any:
        raise TypeError("a Checkpointer cannot be part of what it saves: keep it outside the experiment")

    def _request_stop(self, number: signal.Signals) -> None:
        self._stop_requested = True
        self.stop_signal = self.stop_signal or number
