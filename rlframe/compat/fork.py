"""The user's own copy of rllab: where its modules and models are, and which of an env's bases come from it."""

import os
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

from rlframe.core.checks import warn
from rlframe.core.randomness import global_state_kept
from rlframe.physics.locate import ASSETS
from rlframe.serializable import SerializableBase

# Version 1.0.0 used its own classes for these even where a fork had them.
FIRST_ROBOTS = {
    "rllab.envs.mujoco.hopper_env": "HopperEnv",
    "rllab.envs.mujoco.half_cheetah_env": "HalfCheetahEnv",
    "rllab.envs.mujoco.ant_env": "AntEnv",
    "rllab.envs.mujoco.simple_humanoid_env": "SimpleHumanoidEnv",
    "rllab.envs.mujoco.inverted_double_pendulum_env": "InvertedDoublePendulumEnv",
}
ROBOTS = FIRST_ROBOTS | {
    "rllab.envs.mujoco.swimmer_env": "SwimmerEnv",
    "rllab.envs.mujoco.walker2d_env": "Walker2DEnv",
    "rllab.envs.mujoco.humanoid_env": "HumanoidEnv",
    "rllab.envs.mujoco.point_env": "PointEnv",
    "rllab.envs.mujoco.maze.point_maze_env": "PointMazeEnv",
    "rllab.envs.mujoco.maze.swimmer_maze_env": "SwimmerMazeEnv",
    "rllab.envs.mujoco.maze.ant_maze_env": "AntMazeEnv",
    "rllab.envs.mujoco.gather.point_gather_env": "PointGatherEnv",
    "rllab.envs.mujoco.gather.swimmer_gather_env": "SwimmerGatherEnv",
    "rllab.envs.mujoco.gather.ant_gather_env": "AntGatherEnv",
}

LANDMARKS = ("core/serializable.py", "envs/base.py", "envs/mujoco")  # By these a renamed `rllab` folder is known.

folder: Path | None = None  # Its `rllab` folder, which `install` sets.
assigned_models: Path | None = None  # What the program has assigned to `MODEL_DIR`.


def package_in(place: str | os.PathLike[str]) -> Path | None:
    """The `rllab` folder that `place` is or holds. None if there is none."""
    found = Path(place).expanduser().resolve()
    while (found / "rllab").is_dir():
        found /= "rllab"
    is_named = found.name == "rllab" and ((found / "envs").is_dir() or any(found.rglob("*.py")))
    return found if is_named or any((found / landmark).exists() for landmark in LANDMARKS) else None


def model_folder() -> Path:
    """The fork's folder of models, or ours if there is none."""
    theirs = folder and folder.parent / "vendor" / "mujoco_models"
    return theirs if theirs and theirs.is_dir() else ASSETS


def is_among_libraries() -> bool:
    """Whether the fork is installed, so that the packages beside it are not its own."""
    return folder is not None and folder.parent.name in ("site-packages", "dist-packages")


def find_beside(name: str, path: Sequence[str] | None) -> ModuleSpec | None:
    """The module `name`, if it is in a package beside the fork's `rllab`, such as `sandbox`."""
    if folder is None or not (package := folder.parent / name.partition(".")[0]).is_dir():
        return None
    spec = PathFinder.find_spec(name, path)
    return spec if spec and spec.origin and Path(spec.origin).resolve().is_relative_to(package) else None


def robots_among_bases(cls: type) -> tuple[str, ...]:
    """The modules of `cls` and its bases in which a fork has taken the place of one of our robots."""
    return tuple(sorted({base.__module__ for base in cls.__mro__} & ROBOTS.keys()))


def reconcile(env: SerializableBase, saved: tuple[str, ...]) -> None:
    """Warn if a loaded `env` has changed between a fork's robot and ours. `saved` are the fork's that it had."""
    name, present = type(env).__name__, robots_among_bases(type(env))
    if present == saved:
        return
    if lost := [module for module in saved if module not in present]:
        warn(
            f"{name} was saved with a fork's {', '.join(lost)}, and now runs rlframe's, so it may not continue as it "
            "would have. Call rlframe.compat.install(fork=...) before loading."
        )
    elif gained := [module for module in present if module in FIRST_ROBOTS and module not in saved]:
        warn(
            f"{name} was saved with rlframe's {', '.join(gained)}, and now runs the fork's, so it may not continue as "
            f"it would have. To continue exactly, derive it from rlframe.compat.{FIRST_ROBOTS[gained[0]]}."
            f"{_add_new_attributes(env)}"
        )
    vars(env)["_fork_robots"] = present


def _add_new_attributes(env: SerializableBase) -> str:
    """Give `env` the attributes that its constructor now sets and it lacks. Returns what to say of that."""
    try:
        with global_state_kept():
            fresh = SerializableBase.clone(env)
    except Exception as error:  # The fork's constructor may refuse ours' arguments, and the file must still open.
        return f" It may lack attributes, because the constructor now raises {error!r}."
    added = {name: value for name, value in vars(fresh).items() if name not in vars(env) and name != "_declared"}
    vars(env).update(added)
    public = [name for name in added if not name.startswith("_")]
    return f" Its constructor ran again, for {', '.join(public)}." if public else ""
