"""The `rllab` package: our base classes, a fork's robots or else ours, and a fork's modules for the rest."""

import importlib.abc
import importlib.machinery
import os
import sys
import types
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import rlframe
from rlframe.batch.registrations import repeat_in_workers
from rlframe.compat import fork as forks
from rlframe.compat import logger, mujoco_env, mujoco_py, others, robots, theano


def _names(source: Any, names: str) -> dict[str, Any]:
    return {name: getattr(source, name) for name in names.split()}


MODULES: dict[str, dict[str, Any]] = {
    "rllab.core.serializable": _names(rlframe, "Serializable"),
    "rllab.envs.base": _names(rlframe, "Env Step EnvSpec"),
    "rllab.envs.env_spec": _names(rlframe, "EnvSpec"),
    "rllab.envs.proxy_env": _names(rlframe, "ProxyEnv"),
    "rllab.envs.normalized_env": _names(rlframe, "normalize NormalizedEnv"),
    "rllab.envs.gym_env": _names(others, "GymEnv")
    | _names(rlframe, "CappedCubicVideoSchedule FixedIntervalVideoSchedule NoVideoSchedule"),
    "rllab.envs.mujoco.mujoco_env": _names(mujoco_env, "MujocoEnv MODEL_DIR BIG q_mult q_inv"),
    **{module: _names(robots, name) for module, name in forks.ROBOTS.items()},
    "rllab.spaces": _names(rlframe, "Box Discrete Product"),
    "rllab.spaces.base": _names(rlframe, "Space"),
    "rllab.spaces.box": _names(rlframe, "Box"),
    "rllab.spaces.discrete": _names(rlframe, "Discrete"),
    "rllab.spaces.product": _names(rlframe, "Product"),
    "rllab.sampler.utils": _names(others, "rollout"),
    "rllab.misc.overrides": _names(others, "overrides"),
    "rllab.misc.autoargs": _names(others, "arg inherit"),
    "rllab.misc.logger": _names(logger, " ".join(logger.__all__)),
    **mujoco_py.MODULES,
}
PACKAGES = {name.rsplit(".", depth)[0] for name in MODULES for depth in range(1, name.count(".") + 1)}
REPLACEABLE = {*forks.ROBOTS, "rllab.envs.mujoco.maze", "rllab.envs.mujoco.gather"}


class Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: types.ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name.partition(".")[0] != "rllab":
            spec = forks.find_beside(name, path)
            return theano.excusing(spec) if spec else None
        is_covered = name in MODULES or name in PACKAGES
        if (name in REPLACEABLE or not is_covered) and (spec := importlib.machinery.PathFinder.find_spec(name, path)):
            return theano.excusing(spec) or spec
        if is_covered:
            return importlib.machinery.ModuleSpec(name, self, is_package=name in PACKAGES)
        # Not a ModuleNotFoundError, whose message `from package import module` would drop.
        raise ImportError(
            f"{name} is not covered by rlframe.compat{f', nor in {forks.folder}' if forks.folder else ''}. It covers "
            f"{', '.join(MODULES)}. For your own copy of rllab, call install(fork='path/to/rllab').",
            name=name,
        )

    def exec_module(self, module: types.ModuleType) -> None:
        name = module.__name__
        vars(module).update(MODULES.get(name, {}))
        if name in PACKAGES:
            module.__path__ = [str(forks.folder.joinpath(*name.split(".")[1:]))] if forks.folder else []
        if name == "rllab.envs.mujoco.mujoco_env":
            vars(module)["MODEL_DIR"] = str(forks.model_folder())
        if name == mujoco_py.PACKAGE:
            for submodule in mujoco_py.MODULES.keys() - {name}:
                importlib.import_module(submodule)


_finder = Finder()


def install(fork: str | os.PathLike[str] | None = None) -> None:
    """Make `import rllab...` give rlframe's classes. Call it before you import from rllab or load its envs.

    Args:
        fork: The folder of your own copy of rllab. Its robots and models are used in place of rlframe's, and it
            supplies the modules that rlframe lacks. The workers of a batch get the same fork.

    Raises:
        ImportError: If a real rllab is already imported.
        ValueError: If `fork` is not a folder.
    """
    if (present := sys.modules.get("rllab")) and getattr(present.__spec__, "loader", None) is not _finder:
        where = getattr(present, "__file__", None) or "an unknown place"
        raise AlreadyImported(f"A real rllab is already imported, from {where}: call install() before importing it")
    if fork is not None:
        folder = Path(fork).expanduser().resolve()
        folder = folder / "rllab" if (folder / "rllab" / "envs").is_dir() else folder
        if not folder.is_dir():
            raise ValueError(f"fork must be the folder of a copy of rllab, and {folder} is not a folder")
        forks.folder = folder
        _update_imported()
        repeat_in_workers(install, folder)
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)


def _update_imported() -> None:
    """Point the modules that we have made at the fork, and forget those robots that it has too."""
    for name in sorted((MODULES.keys() | PACKAGES) & sys.modules.keys()):
        if getattr(sys.modules[name].__spec__, "loader", None) is not _finder:
            continue
        package, _, child = name.rpartition(".")
        if name in forks.ROBOTS and importlib.machinery.PathFinder.find_spec(name, sys.modules[package].__path__):
            del sys.modules[name]
            vars(sys.modules[package]).pop(child, None)
        else:
            _finder.exec_module(sys.modules[name])


class AlreadyImported(ImportError, RuntimeError):
    """`install` came too late."""
