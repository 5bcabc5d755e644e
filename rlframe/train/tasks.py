"""From the name of a task to its env, and to the settings that train it."""

import ast
import dataclasses
import difflib
import importlib
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rlframe.checkpoint import CheckpointError, files
from rlframe.suites.gym.gym_env import GymEnv
from rlframe.tasks.registry import TASKS


@dataclasses.dataclass(frozen=True)
class SearchSettings:
    directions: int = 32
    best: int = 16  # How many of the directions enter an update.
    step_size: float = 0.02
    noise: float = 0.03
    shift: float = 0.0  # Taken from each step's reward in the update, so that merely staying alive does not pay.
    budget: int = 2_000_000  # The env steps of a run that is given no number of iterations.


SETTINGS = {
    "hopper": SearchSettings(28, 14, 0.02, 0.03, 1.0, 5_000_000),
    "half-cheetah": SearchSettings(16, 4, 0.02, 0.03, 0.0, 5_000_000),
    "ant": SearchSettings(60, 20, 0.015, 0.025, 0.05, 10_000_000),
    "simple-humanoid": SearchSettings(80, 20, 0.01, 0.025, 0.15, 10_000_000),
    "inverted-double-pendulum": SearchSettings(32, 16, 0.02, 0.03, 0.0, 3_000_000),
}
SHORT_NAMES = {"cheetah": "half-cheetah", "humanoid": "simple-humanoid", "pendulum": "inverted-double-pendulum"}


def canonical_name(task: str) -> str:
    """The usual spelling of one of the five. "gym:ID" and "module:Class" stay as they are."""
    if ":" in task:
        return task.strip()
    known = {_plain(name): name for name in TASKS} | SHORT_NAMES
    if _plain(task) in known:
        return known[_plain(task)]
    close = difflib.get_close_matches(_plain(task), known, n=1)
    hint = f"Did you mean {known[close[0]]}?" if close else f"Choose {', '.join(TASKS)}, gym:ID or module:Class."
    raise ValueError(f"Unknown task {task!r}. {hint}")


def env_maker(task: str) -> tuple[Callable[..., Any], tuple[Any, ...]]:
    """What makes the env of a canonical `task`, and its arguments."""
    if task in TASKS:
        return TASKS[task], ()
    source, _, name = task.partition(":")
    if source == "gym":
        return GymEnv, (name,)
    folder, module_name = os.path.split(source.removesuffix(".py"))
    if os.path.abspath(folder) not in sys.path:
        sys.path.insert(0, os.path.abspath(folder))
    try:
        module = importlib.import_module(module_name)
    except Exception as error:
        raise ValueError(f"Cannot import {source} for the task {task}: {type(error).__name__}: {error}") from error
    if not callable(maker := getattr(module, name, None)):
        close = difflib.get_close_matches(name, dir(module), n=1)
        raise ValueError(f"{source} has no class {name!r}." + (f" Did you mean {close[0]}?" if close else ""))
    return maker, ()


def saved_task(path: Path) -> str | None:
    """The task of the run in a folder or checkpoint, from its manifest: nothing is imported or unpickled."""
    try:
        classes = files.read_newest(path, lambda reader: reader.manifest)["classes"]
    except CheckpointError:
        return None
    found = [entry["arguments"][0] for entry in classes if entry["class"] == "rlframe.RandomSearch"]
    named = re.match(r"task=('.*?'|\".*?\"), seed=", "".join(found))
    return ast.literal_eval(named[1]) if named else None


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower()).removesuffix("env")
