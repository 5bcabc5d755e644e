"""The `rllab` package: our modules, and a fork's for the rest."""

import importlib.abc
import importlib.machinery
import os
import sys
import types
from pathlib import Path
from typing import Any

import rlframe
from rlframe.compat import logger, mujoco_env, others, robots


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
    "rllab.envs.mujoco.hopper_env": _names(robots, "HopperEnv"),
    "rllab.envs.mujoco.half_cheetah_env": _names(robots, "HalfCheetahEnv"),
    "rllab.envs.mujoco.ant_env": _names(robots, "AntEnv"),
    "rllab.envs.mujoco.simple_humanoid_env": _names(robots, "SimpleHumanoidEnv"),
    "rllab.envs.mujoco.inverted_double_pendulum_env": _names(robots, "InvertedDoublePendulumEnv"),
    "rllab.spaces": _names(rlframe, "Box Discrete Product"),
    "rllab.spaces.base": _names(rlframe, "Space"),
    "rllab.spaces.box": _names(rlframe, "Box"),
    "rllab.spaces.discrete": _names(rlframe, "Discrete"),
    "rllab.spaces.product": _names(rlframe, "Product"),
    "rllab.sampler.utils": _names(others, "rollout"),
    "rllab.misc.overrides": _names(others, "overrides"),
    "rllab.misc.autoargs": _names(others, "arg inherit"),
    "rllab.misc.logger": _names(logger, " ".join(logger.__all__)),
}
PACKAGES = {name.rsplit(".", depth)[0] for name in MODULES for depth in range(1, name.count(".") + 1)}


class Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    fork: Path | None = None

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        if name.partition(".")[0] != "rllab":
            return None
        if name in MODULES or name in PACKAGES:
            return importlib.machinery.ModuleSpec(name, self, is_package=name in PACKAGES)
        if spec := importlib.machinery.PathFinder.find_spec(name, path):
            return spec
        # Not a ModuleNotFoundError, whose message `from package import module` would drop.
        raise ImportError(
            f"{name} is not covered by rlframe.compat{f', nor in {self.fork}' if self.fork else ''}. It covers "
            f"{', '.join(MODULES)}. For your own copy of rllab, call install(fork='path/to/rllab').",
            name=name,
        )

    def exec_module(self, module: types.ModuleType) -> None:
        vars(module).update(MODULES.get(module.__name__, {}))
        if module.__name__ in PACKAGES:
            module.__path__ = [str(self.fork.joinpath(*module.__name__.split(".")[1:]))] if self.fork else []


_finder = Finder()


def install(fork: str | os.PathLike[str] | None = None) -> None:
    """Make `import rllab...` give rlframe's classes. Modules that it lacks are looked for in the folder `fork`."""
    if (present := sys.modules.get("rllab")) and getattr(present.__spec__, "loader", None) is not _finder:
        where = getattr(present, "__file__", None) or "an unknown place"
        raise AlreadyImported(f"A real rllab is already imported, from {where}: call install() before importing it")
    if fork is not None:
        folder = Path(fork).expanduser().resolve()
        folder = folder / "rllab" if (folder / "rllab" / "envs").is_dir() else folder
        if not folder.is_dir():
            raise ValueError(f"fork must be the folder of a copy of rllab, and {folder} is not a folder")
        _finder.fork = folder
        mujoco_env.MODEL_FOLDERS[:] = [folder.parent / "vendor" / "mujoco_models"]
        for name in PACKAGES & sys.modules.keys():
            _finder.exec_module(sys.modules[name])
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)


class AlreadyImported(ImportError, RuntimeError):
    """`install` came too late."""
