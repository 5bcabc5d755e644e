"""The part of a manifest that is for people: when, with which packages, and what."""

import collections
import dataclasses
import datetime
import enum
import functools
import importlib.metadata
import inspect
import os
import platform
import re
import sys
import types
import warnings
from collections.abc import Callable, Iterable, Mapping, MutableSequence
from typing import Any

import numpy as np

from rlframe.checkpoint.container import checksum
from rlframe.core import annotated
from rlframe.serializable import SerializableBase, arguments, names
from rlframe.serializable.stand_ins import SavesItself

# Those after which a run may no longer continue bit for bit.
NUMERIC_PACKAGES = ("numpy", "mujoco", "gymnasium", "gym", "Box2D", "dm_control", "torch")
MAX_EXAMPLES_PER_CLASS = 10
MAX_SETTING_CHARACTERS = 500


class ClassList:
    """Counts the Serializable objects in a checkpoint by class, and keeps the first few argument lists of each."""

    def __init__(self, objects: Iterable[object]) -> None:
        self.counts: collections.Counter[str] = collections.Counter()
        self.examples: dict[str, dict[str, None]] = collections.defaultdict(dict)
        for obj in objects:
            if isinstance(obj, Opaque):
                self._include(obj.classes)
            elif isinstance(obj, SerializableBase):
                name = class_name(obj)
                self.counts[name] += 1
                if self.counts[name] <= MAX_EXAMPLES_PER_CLASS:
                    self.examples[name][arguments.describe(obj)] = None

    def _include(self, other: "ClassList") -> None:
        for name, count in other.counts.items():
            room = max(0, MAX_EXAMPLES_PER_CLASS - self.counts[name])
            self.examples[name].update(dict.fromkeys(list(other.examples[name])[:room]))
            self.counts[name] += count

    def entries(self) -> list[dict[str, Any]]:
        return [{"class": name, "count": n, "arguments": list(self.examples[name])} for name, n in self.counts.items()]


class Opaque(SavesItself):
    """Holds objects that are pickled already, and says of which `classes` they are."""

    classes: ClassList


def class_name(obj: Any) -> str:
    return f"{names.stable_module(type(obj))}.{type(obj).__qualname__}"


@functools.cache
def _installed_version(package: str) -> str | None:
    if package == "rlframe":  # An editable install's metadata keeps the version that it was installed at.
        return sys.modules[package].__version__
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None


def describe(obj: Any) -> dict[str, Any]:
    packages = [name for name in ("rlframe", "cloudpickle", *NUMERIC_PACKAGES) if name in sys.modules]
    return {
        "time": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        "versions": {"python": platform.python_version(), **{name: _installed_version(name) for name in packages}},
        "machine": platform.machine(),
        "object": class_name(obj),
        **_run_of(getattr(obj, "__dict__", {})),
    }


def _run_of(attributes: Mapping[str, Any]) -> dict[str, object]:
    """The entry `run`, for an experiment that has a named `task` and a dataclass of `settings`."""
    task, settings, keywords = (attributes.get(name) for name in ("task", "settings", "env_kwargs"))
    if not (isinstance(task, str) and dataclasses.is_dataclass(type(settings))):
        return {}
    folder, algo = attributes.get("task_folder"), attributes.get("trainer_source")
    run = {
        "task": task,
        "folder": folder if isinstance(folder, str) else None,
        "seed": _stable_text(attributes.get("seed"), depth=1),
        "env_kwargs": texts(keywords if isinstance(keywords, dict) else {}),
        "settings": texts(getattr(settings, "__dict__", {})),
    }
    return {"run": run | ({"algo": algo} if isinstance(algo, str) else {})}


def changed_versions(manifest: dict[str, Any]) -> dict[str, tuple[str, str]]:
    """The saved and the present version of each package that has another now, and of Python if its minor one has."""
    saved = dict(manifest["versions"])
    pythons = saved.pop("python").rpartition(".")[0], platform.python_version().rpartition(".")[0]
    pairs = {"Python": pythons} | {name: (was, _installed_version(name) or was) for name, was in saved.items()}
    return {name: (was, now) for name, (was, now) in pairs.items() if was != now}


def warn_of_other_versions(manifest: dict[str, Any], path: Any) -> None:
    changes = [
        f"{name} {was} (now {now})"
        for name, (was, now) in changed_versions(manifest).items()
        if name in ("Python", *NUMERIC_PACKAGES)  # From 3.12 on, `sum` rounds differently.
    ]
    if changes:
        warnings.warn(f"{path} was saved with {', '.join(changes)}: trajectories may differ.", stacklevel=2)


def settings_of(factory: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, str]:
    """The arguments of a call by name, defaults included, as text that is the same in every process."""
    if isinstance(factory, functools.partial):
        return settings_of(factory.func, (*factory.args, *args), factory.keywords | kwargs)
    takes_self = isinstance(factory, type) and issubclass(factory, SerializableBase)
    try:
        signature = annotated.signature(types.MethodType(factory.__init__, factory) if takes_self else factory)
    except ValueError:  # Some built-in types have none.
        signature = annotated.signature(lambda *args, **kwargs: None)
    bound = signature.bind(*args, **kwargs)
    bound.apply_defaults()
    named: dict[str, Any] = {}
    for name, value in bound.arguments.items():
        named.update(value if signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD else {name: value})
    return texts(named)


def texts(values: Mapping[str, object]) -> dict[str, str]:
    """`values` as text that is the same in every process."""
    whole = {str(name): _stable_text(value, depth=6) for name, value in values.items()}
    limit = MAX_SETTING_CHARACTERS
    return {name: t if len(t) <= limit else f"{t[:limit]}... #{checksum(t.encode())[:8]}" for name, t in whole.items()}


def differs(saved: str, given: str) -> bool:
    """Whether a setting has changed. Of many objects, releases up to 1.1.0 saved only the name of the class."""
    parts = re.split(r"<(\w+)>", saved)
    parts[::2] = map(re.escape, parts[::2])
    parts[1::2] = [_pattern_of_instance(name, given) for name in parts[1::2]]
    return saved != given and not re.fullmatch("".join(parts), given)


def _pattern_of_instance(name: str, given: str) -> str:
    """What an object that was saved as `<name>` may look like in `given`."""
    if f"<{name}>" in given:
        return f"<{name}>"
    return r"\w*[{\[].*" if "Config" in name or name == "deque" else rf"{name}\b.*"


def recorded_settings(obj: Any, factory: Callable[..., Any]) -> dict[str, str]:
    """The settings of an object that was saved without any, if it is `factory`'s and recorded its arguments."""
    if type(obj) is not factory or not isinstance(obj, SerializableBase):
        return {}
    try:
        return settings_of(factory, vars(obj)[arguments.ARGS], vars(obj)[arguments.KWARGS])
    except (TypeError, KeyError):  # The constructor has changed since.
        return {}


def _stable_text(value: Any, depth: int) -> str:
    def inner(item: Any) -> str:
        return _stable_text(item, depth - 1) if depth else "..."

    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if value is None or isinstance(value, bool | int | float | complex | str | bytes):
        return repr(value)
    if isinstance(value, np.ndarray) and value.size > 100 and not value.dtype.hasobject:
        return f"<array {value.shape} #{checksum(np.ascontiguousarray(value).view(np.uint8).data)[:8]}>"
    if isinstance(value, np.ndarray | MutableSequence | tuple | range):
        return inner(value.tolist()) if isinstance(value, np.ndarray) else f"[{', '.join(map(inner, value))}]"
    if isinstance(value, set | frozenset):
        return f"{{{', '.join(sorted(map(inner, value)))}}}"
    if isinstance(value, Mapping) or type(value).__name__.endswith("ConfigDict"):
        return f"{{{', '.join(sorted(f'{inner(key)}: {inner(_item(value, key))}' for key in value))}}}"
    if isinstance(value, SerializableBase):
        return f"{type(value).__name__}({', '.join(f'{key}={inner(item)}' for key, item in arguments.named(value))})"
    if isinstance(value, enum.Enum):
        return str(value)
    if isinstance(value, functools.partial):
        return f"partial({inner(value.func)}, {inner(value.args)}, {inner(value.keywords)})"
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.dtype | torch.device | torch.Tensor):
        is_small = isinstance(value, torch.Tensor) and value.numel() <= 100
        return f"{type(value).__name__}({inner(value.tolist()) if is_small else getattr(value, 'shape', value)})"
    if _is_config(value):
        return type(value).__name__ + inner(dict(getattr(value, "__dict__", {})))
    return getattr(value, "__qualname__", f"<{type(value).__name__}>")


def _is_config(value: object) -> bool:
    """Whether its attributes are settings. Those of other objects, such as a logger, differ between processes."""
    cls = type(value)
    is_named_so = re.search(r"(Namespace|Config|Cfg|Settings|Options|Args|[Pp]arams)$", cls.__name__)
    return bool(is_named_so) or dataclasses.is_dataclass(cls) or hasattr(cls, "__pydantic_fields__")


def _item(config: Mapping[object, object], key: object) -> object:
    try:
        return config[key]
    except Exception:  # OmegaConf raises for a value that is missing, or whose reference cannot be resolved.
        return "???"
