"""The ids that this program has registered with Gymnasium or gym, carried to another process."""

import contextlib
import copy
import functools
import importlib
import inspect
import pickle
import sys
import warnings
from typing import Any

from rlframe.checkpoint.pickling import dumps
from rlframe.serializable import SaveError
from rlframe.suites.gym.saving import LIBRARIES, library_of


def current_specs() -> list[Any]:
    """Every registered `EnvSpec` of the libraries that are imported."""
    specs: list[Any] = []
    for library in LIBRARIES:
        if module := sys.modules.get(f"{library}.envs.registration"):
            specs += module.registry.values()
    return specs


def packed(specs: list[Any]) -> tuple[list[str], list[bytes]]:
    """The arguments of `register_specs`. A spec that does not pickle is left out."""
    packages: dict[str, None] = {}
    pickled = []
    for spec in specs:
        if _comes_with_gym(spec):
            continue
        entry_point = spec.entry_point
        module, _, name = (entry_point if isinstance(entry_point, str) else "").partition(":")
        if module == "__main__" and hasattr(sys.modules[module], name):  # The other process has another script.
            spec = copy.copy(spec)
            spec.entry_point = getattr(sys.modules[module], name)
        elif (package := module.partition(".")[0]) in sys.modules and package not in ("__main__", *LIBRARIES):
            packages[package] = None
        with contextlib.suppress(SaveError):
            pickled.append(dumps(spec))
    return list(packages), pickled


def register_specs(packages: list[str], pickled: list[bytes]) -> None:
    """Register the `pickled` specs, after what importing their `packages` registers. What fails here is not needed."""
    warnings.filterwarnings("ignore", ".*Overriding environment")  # A later import may register the same again.
    for package in packages:
        with contextlib.suppress(Exception):
            importlib.import_module(package)
    specs = []
    for each in pickled:
        with contextlib.suppress(Exception):
            specs.append(pickle.loads(each))
    for spec in specs:
        sys.modules[f"{library_of(type(spec))}.envs.registration"].registry[spec.id] = spec


def _comes_with_gym(spec: Any) -> bool:
    """For those alone a worker should not import gym, which is slow and prints a notice."""
    is_gyms = library_of(type(spec)) == "gym" and str(spec.entry_point).startswith("gym.envs.")
    return is_gyms and f'"{spec.id}"' in _gyms_list()


@functools.cache
def _gyms_list() -> str:
    return inspect.getsource(sys.modules["gym.envs"])
