"""The settings that train each task by random search."""

import ast
import dataclasses
import re
from pathlib import Path

from rlframe.catalog import canonical_name as canonical_name
from rlframe.catalog import env_maker as env_maker
from rlframe.checkpoint import CheckpointError, files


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


def saved_task(path: Path) -> str | None:
    """The task of the run in a folder or checkpoint, from its manifest: nothing is imported or unpickled."""
    try:
        classes = files.read_newest(path, lambda reader: reader.manifest)["classes"]
    except CheckpointError:
        return None
    found = [entry["arguments"][0] for entry in classes if entry["class"] == "rlframe.RandomSearch"]
    named = re.match(r"task=('.*?'|\".*?\"), seed=", "".join(found))
    return ast.literal_eval(named[1]) if named else None
