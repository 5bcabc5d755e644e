"""Paths that follow a run's folder when it is copied or moved.

A pickle holds absolute paths. While a checkpoint is loaded, `current` knows where its folder was and where it is now.
"""

import contextlib
import contextvars
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from rlframe.core.checks import warn

T = TypeVar("T")

PATH_ATTRIBUTES = {
    ("logging", "FileHandler"): ("baseFilename",),
    ("rlframe", "EpisodeRecorder"): ("folder",),
    ("rlframe", "Log"): ("path",),
    ("stable_baselines3", "BaseAlgorithm"): ("tensorboard_log",),
    ("stable_baselines3", "CheckpointCallback"): ("save_path",),
    ("stable_baselines3", "EvalCallback"): ("best_model_save_path", "log_path"),
    ("stable_baselines3", "Logger"): ("dir",),
    ("torch", "SummaryWriter"): ("log_dir",),
}
"""By package and class, the attributes that say where an object writes."""


class Move(NamedTuple):
    """A folder that was at `old` is now at `new`. Neither has a symbolic link in it."""

    old: str
    new: str

    def apply(self, path: str) -> str:
        """Where `path` is now. One that lay outside the folder is returned as it is."""
        for spelling in (Path(os.path.abspath(path)), Path(os.path.realpath(path))):
            if spelling.is_relative_to(self.new) and Path(self.new).is_relative_to(self.old):
                break  # The copy lies inside the original, and this has followed already.
            if spelling.is_relative_to(self.old):
                return str(self.new / spelling.relative_to(self.old))
        return path


class Relocation:
    """The moves that a folder has made, in their order."""

    def __init__(self, moves: Iterable[Sequence[str]] = ()) -> None:
        self.moves = [Move(*move) for move in moves]

    def may_have_moved(self) -> bool:
        """Whether `follow` can change any path."""
        return bool(self.moves)

    def follow(self, path: str, *, is_written: bool = True) -> str:
        """Where `path` is now."""
        for move in self.moves:
            path = move.apply(path)
        return path


current: contextvars.ContextVar[Relocation | None] = contextvars.ContextVar("relocation", default=None)


@contextlib.contextmanager
def applied(relocation: Relocation | None) -> Iterator[None]:
    """Make `relocation` the current one in the block."""
    token = current.set(relocation)
    try:
        yield
    finally:
        current.reset(token)


def active() -> Relocation | None:
    """The relocation of the load in progress, if it can change any path."""
    relocation = current.get()
    return relocation if relocation and relocation.may_have_moved() else None


def followed(path: T, *, is_written: bool = True) -> T:
    """Where `path` is now, as text or a `Path` like itself. Any other value is returned as it is."""
    relocation = active()
    if relocation is None or not isinstance(path, str | Path) or "://" in str(path) or "\0" in str(path):
        return path
    new = relocation.follow(str(path), is_written=is_written)
    return path if new == str(path) else Path(new) if isinstance(path, Path) else new  # type: ignore[return-value]


def has_moved(path: object) -> bool:
    """Whether `path` is surely the name of something in the old folder. From inside that, any word could be one."""
    if not isinstance(path, str | Path) or followed(path, is_written=False) is path:
        return False
    return os.path.isabs(path) or followed(os.curdir, is_written=False) is os.curdir


def warn_if_left_behind(path: str) -> None:
    """Warn if `path` lies outside the folder and so stays, although it seems to have been copied or moved with it."""
    for old, new in relocation.moves if (relocation := active()) else ():
        twin = os.path.normpath(os.path.join(new, os.path.relpath(path, old)))
        if os.path.exists(twin) and os.path.realpath(twin) != os.path.realpath(path):
            warn(
                f"This run will write to {path}, and not to {twin}: only what lies inside the checkpoints' folder "
                "follows a copy or a move. Keep your logs in there. For a Log, you can set its `path` now."
            )


def redirect(objects: Iterable[object]) -> None:
    """Have those of `objects` that PATH_ATTRIBUTES lists write in the new folder."""
    by_type: dict[int, list[str]] = {}
    for obj in objects:
        if id(cls := type(obj)) not in by_type:
            keys = [(str(base.__module__).partition(".")[0], base.__name__) for base in cls.__mro__]
            by_type[id(cls)] = [name for key in keys for name in PATH_ATTRIBUTES.get(key, ())]
        for name in by_type[id(cls)]:
            if name in vars(obj):
                vars(obj)[name] = followed(vars(obj)[name])
