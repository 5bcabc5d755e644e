"""Checkpointer: resume if there is something to resume, save as you go, and stop when asked to."""

import math
import signal
import time
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ParamSpec, Self, TypeVar

from rlframe.checkpoint import manifest, stop_signals
from rlframe.checkpoint.files import AnyPath, Loaded
from rlframe.checkpoint.folder import RunFolder
from rlframe.core.checks import count, real
from rlframe.core.randomness import restore_global_state

T = TypeVar("T")
P = ParamSpec("P")


class Checkpointer:
    """Keeps the checkpoints of one run in a folder, so that the run can resume after it is killed.

    Use it in a `with` block. Inside the block, SIGTERM, SIGUSR1 and a first Ctrl-C do not end the program, but set
    `stop_requested`, so that your loop can finish its iteration and save. A second Ctrl-C interrupts as usual.

    Args:
        folder: The run's folder, which is made if it is missing. Only one process can write to it at a time. A
            read-only folder can be loaded from.
        keep: How many of the newest checkpoints are kept.
        every: A time in seconds. `save` skips a save that comes sooner than this after the last one. None saves every
            time.
        rename: The new names of classes or modules that have moved since the save, as in `rlframe.load`.

    Attributes:
        folder: The folder's absolute path.
        stop_signal: The first signal that asked the run to stop, or None.

    Raises:
        CheckpointError: If another process is writing to the folder.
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
        self._skipped: list[object] = []
        self._listeners: list[stop_signals.Listener] = []

    @property
    def stop_requested(self) -> bool:
        """Whether the run has been asked to stop, by a signal or by assigning True to this property.

        From then on no `save` is skipped, and leaving the `with` block writes nothing. So call `save` once the present
        iteration is whole.
        """
        stop_signals.reclaim()
        return self._stop_requested

    @stop_requested.setter
    def stop_requested(self, requested: bool) -> None:
        self._stop_requested = requested

    def load_or_create(self, factory: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Resume from the newest good checkpoint, or make a new object if the folder has none.

        A resume also restores the global random states of Python, NumPy and PyTorch. It warns if an argument differs
        from the one that the saved run was made with, and goes on with the saved one.

        Args:
            factory: The class or function that makes the experiment. It is not called on a resume.
            *args: Positional arguments for `factory`.
            **kwargs: Keyword arguments for `factory`.

        Returns:
            The saved object, or else `factory(*args, **kwargs)`.

        Raises:
            CheckpointError: If the folder has checkpoints and none can be loaded, or if a new run could not write
                there.
        """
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
        """Load the newest good checkpoint, and restore the global random states of Python, NumPy and PyTorch.

        Returns:
            The saved object, or None if the folder has no checkpoint.

        Raises:
            CheckpointError: If the folder has checkpoints and none can be loaded.
        """
        loaded = self._resume()
        return None if loaded is None else loaded.obj

    def _resume(self) -> Loaded | None:
        self._store.lock()
        if loaded := self._store.load(self.rename):
            self._settings = loaded.reader.manifest.get("settings")
            restore_global_state(loaded.random_state)
        return loaded

    def save(self, obj: object, *, force: bool = False) -> Path | None:
        """Write a checkpoint of an object and of the global random states, and remove those beyond `keep`.

        Of large arrays, only the chunks that have changed are written. The checkpoint is on the disk when this returns,
        and a save that fails or is killed leaves the earlier ones good.

        Args:
            obj: The experiment, which may be any object.
            force: Whether to save even if `every` seconds have not yet passed. A stop request has the same effect.

        Returns:
            The path of the new checkpoint, or None if the save was skipped.

        Raises:
            SaveError: If a part of `obj` cannot be saved.
            CheckpointError: If the folder cannot be written to, as when the disk is full.
        """
        if not (self.stop_requested or force) and time.monotonic() - self._last_save < self.every:
            self._skipped = [obj]
            return None
        path = self._store.save(obj, self.keep, {"settings": self._settings})
        self._last_save, self._skipped = time.monotonic(), []
        return path

    def close(self) -> None:
        """Release the folder. Leaving the `with` block calls this.

        If the latest save was skipped, its object is first saved as it is now. That is not done after a stop request,
        or when an exception leaves the block, because the object may be halfway through an iteration.
        """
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
