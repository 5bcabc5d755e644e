"""The `rllab` package: our base classes, a fork's robots or else ours, and a fork's modules for the rest."""

import importlib.abc
import importlib.machinery
import importlib.util
import os
import sys
import types
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import rlframe
from rlframe.batch.registrations import repeat_in_workers
from rlframe.compat import fork as forks
from rlframe.compat import logger, mujoco_env, mujoco_py, others, rewriting, robots, theano
from rlframe.compat.env import Env
from rlframe.core.checks import warn
from rlframe.env.base import rllab_bases


def _names(source: Any, names: str) -> dict[str, Any]:
    return {name: getattr(source, name) for name in names.split()}


BASE = "rllab.envs.base"
MUJOCO_ENV = "rllab.envs.mujoco.mujoco_env"
MODULES: dict[str, dict[str, Any]] = {
    "rllab.core.serializable": _names(rlframe, "Serializable"),
    BASE: _names(rlframe, "Env Step EnvSpec"),
    "rllab.envs.env_spec": _names(rlframe, "EnvSpec"),
    "rllab.envs.proxy_env": _names(rlframe, "ProxyEnv"),
    "rllab.envs.normalized_env": _names(rlframe, "normalize NormalizedEnv"),
    "rllab.envs.gym_env": _names(others, "GymEnv")
    | _names(rlframe, "CappedCubicVideoSchedule FixedIntervalVideoSchedule NoVideoSchedule"),
    MUJOCO_ENV: _names(mujoco_env, "MujocoEnv MODEL_DIR BIG q_mult q_inv"),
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


class _RewritingWithoutTheano(theano.Loader, rewriting.Loader):  # type: ignore[misc]  # The stubs clash.
    pass


def _adapted(spec: importlib.machinery.ModuleSpec, rewrite: bool) -> importlib.machinery.ModuleSpec | None:
    """`spec` with a loader that excuses Theano, and can `rewrite` old NumPy idioms. None if it needs neither."""
    if not isinstance(loader := spec.loader, importlib.machinery.SourceFileLoader):
        return None
    if theano.is_missed_by(loader.path):
        spec.loader = (_RewritingWithoutTheano if rewrite else theano.Loader)(loader.name, loader.path)
    elif rewrite:
        spec.loader = rewriting.Loader(loader.name, loader.path)
    return None if spec.loader is loader else spec


class _MujocoEnvModule(types.ModuleType):
    """Notices when `MODEL_DIR` is assigned."""

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "MODEL_DIR":
            if not isinstance(value, str | os.PathLike):
                raise TypeError(f"MODEL_DIR must be the path of a folder, got {value!r}")
            folder = Path(value).expanduser().resolve()
            _use_models(None if folder == forks.model_folder() else folder)
        super().__setattr__(name, value)

    def __reduce__(self) -> tuple[Callable[[str], types.ModuleType], tuple[str]]:
        return importlib.import_module, (self.__name__,)


def _use_models(folder: Path | None) -> None:
    forks.assigned_models = folder
    if isinstance(module := sys.modules.get(MUJOCO_ENV), _MujocoEnvModule):
        _finder.show_model_folder(module)
    repeat_in_workers(_use_models, folder)


def _give_env(name: str) -> type:
    """The `__getattr__` of `rllab.envs.base`, which notes the module that asks for `Env`."""
    if name != "Env":
        raise AttributeError(f"module {BASE!r} has no attribute {name!r}")
    rllab_bases[sys._getframe(1).f_globals.get("__name__", "builtins")] = Env
    return rlframe.Env


class Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: types.ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name.partition(".")[0] != "rllab":
            spec = forks.find_beside(name, path)
            is_forks = not forks.is_among_libraries() and name.partition(".")[0] != "rlframe"
            return _adapted(spec, rewrite=is_forks) if spec else None
        is_covered = name in MODULES or name in PACKAGES
        if (name in REPLACEABLE or not is_covered) and (spec := importlib.machinery.PathFinder.find_spec(name, path)):
            return _adapted(spec, rewrite=True) or spec
        if is_covered:
            return importlib.machinery.ModuleSpec(name, self, is_package=name in PACKAGES)
        # Not a ModuleNotFoundError, whose message `from package import module` would drop.
        raise ImportError(
            f"{name} is not covered by rlframe.compat{f', nor in {forks.folder}' if forks.folder else ''}. It covers "
            f"{', '.join(MODULES)}. For your own copy of rllab, call install(fork='path/to/rllab').",
            name=name,
        )

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> types.ModuleType | None:
        return _MujocoEnvModule(spec.name) if spec.name == MUJOCO_ENV else None

    def show_model_folder(self, module: types.ModuleType) -> None:
        vars(module)["MODEL_DIR"] = str(forks.assigned_models or forks.model_folder())

    def exec_module(self, module: types.ModuleType) -> None:
        name = module.__name__
        vars(module).update(MODULES.get(name, {}))
        if name in PACKAGES:
            module.__path__ = [str(forks.folder.joinpath(*name.split(".")[1:]))] if forks.folder else []
        if name == BASE:
            del vars(module)["Env"]
            vars(module).update(__getattr__=_give_env, __all__=list(MODULES[name]), __dir__=MODULES[name].keys)
        if name == MUJOCO_ENV:
            self.show_model_folder(module)
        if name == mujoco_py.PACKAGE:
            for submodule in mujoco_py.MODULES.keys() - {name}:
                importlib.import_module(submodule)


_finder = Finder()


def install(fork: str | os.PathLike[str] | None = None) -> None:
    """Make `import rllab...` give rlframe's classes. Call it before you import from rllab or load its envs.

    Args:
        fork: The folder of your own copy of rllab. Its robots and models are used in place of rlframe's, and it
            supplies the modules that rlframe lacks. The workers of a batch get the same fork. One warning lists
            the fork's files that rlframe replaces.

    Raises:
        ImportError: If a real rllab is already imported.
        ValueError: If `fork` is not the folder of a copy of rllab.
    """
    if (present := sys.modules.get("rllab")) and getattr(present.__spec__, "loader", None) is not _finder:
        where = getattr(present, "__file__", None) or "an unknown place"
        raise AlreadyImported(f"A real rllab is already imported, from {where}: call install() before importing it")
    folder = None if fork is None else forks.package_in(fork)
    if fork is not None and folder is None:
        place = Path(fork).expanduser().resolve()
        problem = (
            f"has no rllab package, nor any of {', '.join(forks.LANDMARKS)}" if place.is_dir() else "is not a folder"
        )
        raise ValueError(f"fork must be the folder of a copy of rllab, and {place} {problem}")
    if _finder not in sys.meta_path and (hidden := _importable_copy()) and hidden != folder:
        warn(
            f"install() hides the rllab in {hidden}. To run its robots and models, call install(fork={str(hidden)!r})."
        )
    if folder and folder != forks.folder and (replaced := list(_replaced_files(folder))):
        warn(
            f"rlframe runs its own code in place of these files in {folder}, so any edit that the fork has made to "
            f"them is dropped: {', '.join(replaced)}. Move such edits into a subclass."
        )
    _activate(folder)


def _activate(folder: Path | None) -> None:
    if folder:
        forks.folder = folder
        _update_imported()
    repeat_in_workers(_activate, forks.folder)
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)


def _importable_copy() -> Path | None:
    """The copy of rllab that `import rllab` would give without us."""
    spec = importlib.util.find_spec("rllab")
    places = spec.submodule_search_locations if spec else None
    return next(filter(None, map(forks.package_in, places or ())), None)


def _replaced_files(folder: Path) -> Iterator[str]:
    """The fork's files that hold code and never run. Only rllab's own files could tell which of them are edited."""
    for name in sorted((MODULES.keys() | PACKAGES) - REPLACEABLE):
        stem = Path(*name.split(".")[1:])
        for file in (stem / "__init__.py", Path(f"{stem}.py")):
            lines = (folder / file).read_bytes().splitlines() if (folder / file).is_file() else []
            if any(line.partition(b"#")[0].strip() for line in lines):
                yield file.as_posix()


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
