"""What the trainers have in common, and how a saved run is described and opened."""

import ast
import contextlib
import dataclasses
import os
import re
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from rlframe.batch import EnvBatcher
from rlframe.catalog import canonical_name, env_maker
from rlframe.checkpoint import CheckpointError, files, load, manifest
from rlframe.core.aliases import Integer
from rlframe.env.base import EnvSpec
from rlframe.tasks.registry import NAMED
from rlframe.train.settings import PPOSettings, SearchSettings, Settings

SETTINGS: dict[str, type[Settings]] = {"ars": SearchSettings, "ppo": PPOSettings}
"""By the name that `--algo` takes."""

ALGO, ENV = "--algo", "--env-arg "
"""Among a run's choices: the key of its algorithm, and how the keys of its env's keywords begin."""


class Trainer(Protocol):
    """`RandomSearch` or `PPO`."""

    task: str
    seed: Integer
    env_kwargs: dict[str, object]
    settings: Any
    spec: EnvSpec
    env_steps: int
    progress: list[dict[str, float]]

    @property
    def iteration(self) -> int: ...
    @property
    def out_of_budget(self) -> bool: ...
    def iterate(self) -> None: ...
    def policy(self) -> Any: ...
    def close(self) -> None: ...


class Description(NamedTuple):
    """A run as its manifest has it. Values are text."""

    task: str | None
    seed: str | None
    choices: dict[str, str]  # All else that decides its results.
    folder: str | None = None  # Where a task's relative path starts.


class UserTask(NamedTuple):
    """Where a user's own task is defined."""

    folder: str  # As it was written, and so often relative or empty.
    module: str
    name: str


def algo_of(trainer: object) -> str | None:
    """The name of a trainer's algorithm. None for any other object."""
    names = (name for name, kind in SETTINGS.items() if isinstance(getattr(trainer, "settings", None), kind))
    return next(names, None) if hasattr(trainer, "iterate") else None


def training_batch(trainer: Trainer) -> EnvBatcher:
    """The envs that `trainer` learns from. A user's copy of a trainer of 1.1.0 has the former name."""
    return getattr(trainer, "training_batch" if hasattr(trainer, "training_batch") else "explorers")


def evaluation_batch(trainer: Trainer) -> EnvBatcher:
    """The envs that score `trainer`'s policy. Not every trainer has separate ones."""
    names = [name for name in ("evaluation_batch", "evaluators") if hasattr(trainer, name)]
    return getattr(trainer, names[0]) if names else training_batch(trainer)


def described(path: Path) -> Description:
    """The run in a folder or checkpoint. Nothing is imported or unpickled."""
    try:
        found = files.read_newest(path, lambda reader: reader.manifest)
    except CheckpointError:
        return Description(None, None, {})
    algo = found["object"].rpartition(".")[2]
    if run := found.get("run"):
        choices = {ALGO: algo, **run["settings"], **{ENV + name: value for name, value in run["env_kwargs"].items()}}
        return Description(_usual_spelling(run["task"]), run["seed"], choices, run["folder"])
    listed = [entry["arguments"][0] for entry in found["classes"] if entry["class"] == "rlframe.RandomSearch"]
    if named := re.match(r"task=('.*?'|\".*?\"), seed=(\d*)", "".join(listed)):  # From a release with fixed settings.
        task = ast.literal_eval(named[1])
        settings = SearchSettings.for_task(task) if task in NAMED else SearchSettings()
        return Description(task, named[2], {ALGO: algo, **manifest.texts(dataclasses.asdict(settings))})
    choices = dict(found.get("settings") or {})
    return Description(None, choices.pop("seed", None), choices)


def _usual_spelling(task: str) -> str:
    try:
        return canonical_name(task)
    except ValueError:  # A user's own experiment may name its task as it likes.
        return task


def user_task(task: str) -> UserTask | None:
    """The parts of "module:Class" or "folder/file.py:Class". None for our own tasks and for "gym:ID"."""
    source, colon, name = task.partition(":")
    return UserTask(*os.path.split(source.removesuffix(".py")), name) if colon and source != "gym" else None


def task_file(task: str, folder: str | None = None) -> Path | None:
    """Where the file of a user's task would be, starting from `folder` or from here. None for other tasks."""
    own = user_task(task)
    return Path(folder or "", own.folder, f"{own.module}.py") if own else None


def short_name(task: str) -> str:
    """A task's name without the path of its file."""
    task = _usual_spelling(task)
    return f"{own.module}:{own.name}" if (own := user_task(task)) else task


def import_task(path: Path) -> str | None:
    """Import the user's module, if the run in `path` has one: from where it was, or from here, or from near `path`.

    Returns the task under a name that holds in any working folder.
    """
    run = described(path)
    if not (own := user_task(run.task or "")):
        return run.task
    folder, module, name = own
    places = [Path(start, folder) for start in filter(None, (run.folder, os.curdir))] + [Path(), path, path.parent]
    inner = module.replace(".", os.sep)  # A folder of that name is not enough: a run's folder may have it.
    holders = (place for place in places for end in (".py", "/__init__.py") if (place / f"{inner}{end}").is_file())
    task = f"{next(holders, places[0]).absolute() / module}:{name}"
    env_maker(task)
    return task


def opened(path: Path, *, best: bool = False) -> contextlib.closing[Trainer]:
    """The trainer that `rlframe train` saved in `path`, for a `with` block."""
    import_task(path)
    trainer = load(path, best=best)
    if algo_of(trainer) is None:
        raise ValueError(f"{path} holds a {type(trainer).__name__}, not a run of `rlframe train`")
    return contextlib.closing(trainer)
