"""What exists only so that the files and programs of earlier releases keep working."""

import importlib
import importlib.abc
import importlib.machinery
import sys
import types
from collections.abc import Sequence

_ROBOTS = ("ant", "half_cheetah", "hopper", "inverted_double_pendulum", "simple_humanoid")
_GYM = ("bipedal", "fingerprint", "gym_env", "painter", "recording", "replay", "saving", "spaces")

MOVED_MODULES = {
    **{name: f"core.{name}" for name in ("checks", "extras", "machine", "randomness", "trees")},
    **{name: f"env.{name}" for name in ("paths", "policies", "proxy")},
    **{f"envs.mujoco.{name}": f"physics.{name}" for name in ("locate", "mjcf", "models", "simulation", "state")},
    **{f"envs.mujoco.{name}": f"tasks.rllab.{name}" for name in _ROBOTS},
    **{f"envs.gym.{name}": f"suites.gym.{name}" for name in _GYM},
    **{
        f"envs.control_suite.{name}": f"suites.control_suite.{name}"
        for name in ("control_suite_env", "pixels", "suite")
    },
    "serializable.culprit": "serializable.diagnosis",
    "serializable.pickler": "checkpoint.saver_pickler",
    "serializable.shield": "savers.file_guard",
    "serializable.survey": "serializable.graph",  # Pickles name its `with_empty_cells` and `fill_cells`.
    "batch.native_physics": "engine.migration",
    "physics.native": "engine.migration",
    "engine.crowd": "engine.migration",
    "train.tasks": "catalog",
    "stats": "wrappers.stats",
    "envs.mujoco.base": "engine.mujoco_env",
    "envs.mujoco.clock": "physics.internals",
    "envs.mujoco.tasks": "tasks.registry",
    "envs.mujoco.terms": "engine.terms",
}
"""Where the modules of earlier releases are now. A pickle names one where it holds a helper, or a script's import."""

FORMER_PACKAGES = ("envs", "envs.mujoco", "envs.gym", "envs.control_suite")


class MovedModules(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Imports a module by the name that it had."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: types.ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        package, _, inner = name.partition(".")
        if package != "rlframe" or not is_former_name(inner):
            return None
        return importlib.machinery.ModuleSpec(name, self, is_package=inner in FORMER_PACKAGES)

    def exec_module(self, module: types.ModuleType) -> None:
        inner = module.__name__.removeprefix("rlframe.")
        if inner in MOVED_MODULES:
            sys.modules[module.__name__] = importlib.import_module(f"rlframe.{MOVED_MODULES[inner]}")
        else:
            vars(module)["__getattr__"] = lambda name: former_module(f"{inner}.{name}")


def is_former_name(inner: str) -> bool:
    """Whether there was a module `rlframe.<inner>` that has moved."""
    return inner in MOVED_MODULES or inner in FORMER_PACKAGES


def former_module(inner: str) -> types.ModuleType:
    """The module that was `rlframe.<inner>`, for use as an attribute of its package."""
    if not is_former_name(inner):
        raise AttributeError(f"module 'rlframe' has no attribute {inner!r}")
    return importlib.import_module(f"rlframe.{inner}")


sys.meta_path.append(MovedModules())
