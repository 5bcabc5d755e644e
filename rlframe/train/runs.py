"""How a saved run is described and opened."""

import ast
import contextlib
import dataclasses
import os
import re
from pathlib import Path
from typing import NamedTuple

from rlframe.catalog import canonical_name, env_maker
from rlframe.checkpoint import CheckpointError, files, load, manifest
from rlframe.tasks.registry import NAMED
from rlframe.train.protocol import Trainer, missing_parts
from rlframe.train.settings import SearchSettings

ALGO, ENV = "--algo", "--env-arg "
"""Among a run's choices: the key of its algorithm, and how the keys of its env's keywords begin."""


class Description(NamedTuple):
    """A run as its manifest has it. Values are text."""

    task: str | None
    seed: str | None
    choices: dict[str, str]  # All else that decides its results.
    folder: str | None = None  # Where the relative path of a task or a trainer starts.
    algo: str | None = None  # A user's own trainer, as `--algo` named it.


class OwnClass(NamedTuple):
    """Where a user's own task or trainer is defined."""

    folder: str  # As it was written, and so often relative or empty.
    module: str
    name: str


def described(path: Path) -> Description:
    """The run in a folder or checkpoint. Nothing is imported or unpickled."""
    try:
        found = files.read_newest(path, lambda reader: reader.manifest)
    except CheckpointError:
        return Description(None, None, {})
    module, _, algo = found["object"].rpartition(".")
    if run := found.get("run"):
        if module.partition(".")[0] not in ("rlframe", "__main__"):  # A copy of one of ours may have kept its name.
            algo = f"{module}:{algo}"
        # A setting that is None may be one that an earlier release lacked, and its runs belong on the same curve.
        given = {name: value for name, value in run["settings"].items() if value != "None"}
        choices = {ALGO: algo, **given, **{ENV + name: value for name, value in run["env_kwargs"].items()}}
        return Description(_usual_spelling(run["task"]), run["seed"], choices, run["folder"], run.get("algo"))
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


def own_class(task: str) -> OwnClass | None:
    """The parts of "module:Class" or "folder/file.py:Class". None for our own tasks and for "gym:ID"."""
    source, colon, name = task.partition(":")
    return OwnClass(*os.path.split(source.removesuffix(".py")), name) if colon and source != "gym" else None


def own_file(task: str, folder: str | None = None) -> Path | None:
    """Where the file of a user's task or trainer would be, starting from `folder` or from here. None for ours."""
    own = own_class(task)
    return Path(folder or "", own.folder, f"{own.module}.py") if own else None


def short_name(task: str) -> str:
    """A task's name without the path of its file."""
    task = _usual_spelling(task)
    return f"{own.module}:{own.name}" if (own := own_class(task)) else task


def import_task(path: Path) -> str | None:
    """Import the user's task, if the run in `path` has one. Returns it under a name that holds in any folder."""
    run = described(path)
    if not (own := own_class(run.task or "")):
        return run.task
    env_maker(task := _located(own, run, path))
    return task


def import_trainer(path: Path) -> None:
    """Import the user's trainer, if the run in `path` has one."""
    run = described(path)
    if own := own_class(run.algo or ""):
        env_maker(_located(own, run, path), "trainer")


def _located(own: OwnClass, run: Description, path: Path) -> str:
    """The absolute name of a user's class: where it was, or here, or near `path`."""
    folder, module, name = own
    places = [Path(start, folder) for start in filter(None, (run.folder, os.curdir))] + [Path(), path, path.parent]
    inner = module.replace(".", os.sep)  # A folder of that name is not enough: a run's folder may have it.
    holders = (place for place in places for end in (".py", "/__init__.py") if (place / f"{inner}{end}").is_file())
    return f"{next(holders, places[0]).absolute() / module}:{name}"


def opened(path: Path, *, best: bool = False) -> contextlib.closing[Trainer]:
    """The trainer that `rlframe train` saved in `path`, for a `with` block."""
    import_task(path)
    import_trainer(path)
    trainer = load(path, best=best)
    if missing_parts(trainer):
        raise ValueError(f"{path} holds a {type(trainer).__name__}, not a run of `rlframe train`")
    return contextlib.closing(trainer)
