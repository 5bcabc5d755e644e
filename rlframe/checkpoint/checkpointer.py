"""Checkpointer: resume if there is something to resume, save as you go, and stop when asked to."""

import math
import signal
import time
import warnings
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, ParamSpec, Self, SupportsFloat, TypeVar

from rlframe.checkpoint import manifest, stop_signals
from rlframe.checkpoint.files import AnyPath, Loaded
from rlframe.checkpoint.folder import RunFolder
from rlframe.core.checks import count, real
from rlframe.core.randomness import restore_global_state

T = TypeVar("T")
P = ParamSpec("P")


class Checkpointer:
    """Keeps the checkpoints of one run in a folder, so that the run can resume after it is killed.

    Use it in a `with` block. Inside the block, the stop signals do not end the program, but set `stop_requested`, so
    that your loop can finish its iteration and save. A second Ctrl-C interrupts as usual. When the block ends, a Python
    handler that was installed before it gets the signal, so that a launcher can requeue the job.

    Args:
        folder: The run's folder, which is made if it is missing. Only one process can write to it at a time. A
            read-only folder can be loaded from.
        keep: How many of the newest checkpoints are kept.
        every: A time in seconds. `save` skips a save that comes sooner than this after the last one. None saves every
            time.
        rename: The new names of classes or modules that have moved since the save, as in `rlframe.load`.
        keep_best: How many of the checkpoints with the highest `score` are kept beside the newest. By default it is as
            many as the run has kept so far, and 0 for a new run.
        signals: The signals that request a stop. By default these are SIGINT, SIGTERM, SIGUSR1 and SIGUSR2.
        exit_on_stop: Whether a block that ends after a stop signal raises `Preempted`, so that no caller takes the run
            for a finished one.

    Attributes:
        folder: The folder's absolute path.
        stop_signal: The first signal that asked the run to stop, or None.

    Raises:
        CheckpointError: If another process is writing to the folder.
    """

    def __init__(
        self,
        folder: AnyPath,
        keep: int = 3,
        every: float | None = None,
        *,
        rename: Mapping[str, str] | None = None,
        keep_best: int | None = None,
        signals: Iterable[int] = stop_signals.STOP_SIGNALS,
        exit_on_stop: bool = False,
    ) -> None:
        if not isinstance(exit_on_stop, bool):
            raise TypeError(f"exit_on_stop must be True or False, got {exit_on_stop!r}")
        self.signals, self.exit_on_stop = stop_signals.checked(signals), exit_on_stop
        self.keep_best = None if keep_best is None else count("keep_best", keep_best, minimum=0)
        self.keep = count("keep", keep)
        self.every = 0.0 if every is None else real("every", every, low=0)
        self.rename = rename
        self.folder = Path(folder).expanduser().resolve()
        self._stop_requested = self._is_preempted = False
        self.stop_signal: signal.Signals | None = None
        self._store = RunFolder(self.folder)
        self._store.lock()
        self._settings: dict[str, str] | None = None
        self._last_save = -math.inf
        self._skipped: list[tuple[object, float | None]] = []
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
        if not requested:
            self._is_preempted = False
            for listener in self._listeners:
                listener.forget()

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
        if isinstance(factory, type) and not isinstance(loaded.obj, factory):
            self._warn_of_other_class(type(loaded.obj), factory)
        saved = self._settings or manifest.recorded_settings(loaded.obj, factory)
        for name, value in wanted.items():
            if name in kwargs and name not in saved and self._settings is not None:
                warnings.warn(f"{name} is {value} now, but the run in {self.folder} goes on without it.", stacklevel=2)
            elif manifest.differs(saved.get(name, value), value):
                warnings.warn(
                    f"{name} is {value} now, but the run in {self.folder} goes on with its saved {name}={saved[name]}.",
                    stacklevel=2,
                )
        return loaded.obj

    def _warn_of_other_class(self, saved: type, given: type) -> None:
        if all(base.__name__ != given.__name__ for base in saved.__mro__):
            warnings.warn(
                f"The run in {self.folder} goes on as a {saved.__name__}, and not as a {given.__name__}.", stacklevel=3
            )
        elif given.__module__ == "__main__" and "<" not in given.__qualname__:
            warnings.warn(
                f"The run in {self.folder} goes on with the saved code of {given.__name__}, since its script is not "
                "running here, as in a launcher's job. For a change to take effect, define the class in a module.",
                stacklevel=3,
            )

    def load(self, *, best: bool = False) -> Any:
        """Load the newest good checkpoint, and restore the global random states of Python, NumPy and PyTorch.

        Args:
            best: Whether to load the one with the highest score instead. A save that `every` has skipped is
                written first. The run goes on from the best once you save what this returns.

        Returns:
            The saved object, or None if the folder has no checkpoint.

        Raises:
            CheckpointError: If the folder has checkpoints and none can be loaded.
        """
        if best:
            self._save_skipped()
        loaded = self._resume(best)
        return None if loaded is None else loaded.obj

    def _resume(self, best: bool = False) -> Loaded | None:
        self._store.lock()
        if loaded := self._store.load(self.rename, best):
            self._settings = loaded.reader.manifest.get("settings")
            restore_global_state(loaded.random_state)
        return loaded

    def save(self, obj: object, *, force: bool = False, score: SupportsFloat | None = None) -> Path | None:
        """Write a checkpoint of an object and of the global random states, and remove those beyond `keep`.

        Of large arrays, only the chunks that have changed are written. The checkpoint is on the disk when this returns,
        and a save that fails or is killed leaves the earlier ones good.

        Args:
            obj: The experiment, which may be any object.
            force: Whether to save even if `every` seconds have not yet passed. A stop request has the same effect,
                and so has a `score` among the `keep_best` highest.
            score: How good the object is, such as its mean return. Higher is better, and `nan` counts as no score.

        Returns:
            The path of the new checkpoint, or None if the save was skipped.

        Raises:
            SaveError: If a part of `obj` cannot be saved.
            CheckpointError: If the folder cannot be written to, as when the disk is full.
        """
        score = _checked_score(score)
        is_due = self.stop_requested or force or time.monotonic() - self._last_save >= self.every
        if not (is_due or (score is not None and self._store.is_among_best(score, self.keep_best))):
            self._skipped = [(obj, score)]
            return None
        path = self._store.save(obj, self.keep, self.keep_best, {"settings": self._settings, "score": score})
        self._last_save, self._skipped = time.monotonic(), []
        return path

    def close(self) -> None:
        """Release the folder. Leaving the `with` block calls this.

        If the latest save was skipped, its object is first saved as it is now. That is not done after a stop request,
        or when an exception leaves the block, because the object may be halfway through an iteration.
        """
        try:
            self._save_skipped()
        finally:
            self._store.unlock()

    def discard_skipped(self) -> None:
        """Keep `close` from writing a save that `every` has skipped. Call it if you catch an error in mid-iteration."""
        self._skipped = []

    def _save_skipped(self) -> None:
        if self._skipped and not self.stop_requested:  # A loop may be left in mid-iteration on a request.
            [(obj, score)] = self._skipped
            self.save(obj, force=True, score=score)

    def __enter__(self) -> Self:
        self._store.lock()
        if self.exit_on_stop and self.signals and not stop_signals.can_be_heard():
            warnings.warn(
                "Only the main thread can handle signals, so this Checkpointer gets no stop request. "
                "Start its thread inside the block of another Checkpointer, which the main thread has entered.",
                stacklevel=2,
            )
        self._listeners.append(stop_signals.Listener(self._request_stop, self.signals))
        return self

    def __exit__(self, exception_type: type[BaseException] | None, *_: object) -> None:
        if exception_type is not None:
            self.discard_skipped()  # The object may be halfway through an iteration.
        try:
            self.close()
        finally:
            if self._listeners:
                (listener := self._listeners.pop()).close()
                if self._stop_requested:
                    listener.pass_on()
        if self.exit_on_stop and self._is_preempted and self.stop_signal and exception_type is None:
            raise stop_signals.Preempted(128 + self.stop_signal)

    def __reduce__(self) -> Any:
        raise TypeError("a Checkpointer cannot be part of what it saves: keep it outside the experiment")

    def _request_stop(self, number: signal.Signals) -> None:
        self._stop_requested = self._is_preempted = True
        self.stop_signal = self.stop_signal or number


def _checked_score(score: SupportsFloat | None) -> float | None:
    try:
        number = math.nan if score is None else type(score).__float__(score)  # `float` would also read text.
    except (AttributeError, TypeError, ValueError, RuntimeError):
        raise TypeError(f"score must be one number, got {score!r}") from None
    return None if math.isnan(number) else number
