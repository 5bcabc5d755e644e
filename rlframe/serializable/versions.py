"""State versions: each class in an object's ancestry has its own, and migrates its own part of the state."""

import contextvars
import pickle
import sys
from collections.abc import Mapping
from typing import Any

from rlframe.serializable.names import is_library_class, stable_module

KEY = "__versions"

renamed: contextvars.ContextVar[Mapping[str, str]] = contextvars.ContextVar("renamed")
"""The `rename` of the load in progress."""


def current(cls: type) -> dict[str, int]:
    """The versions of `cls` and its bases, by "module:Class".

    A user's classes that are still at 1 are listed too, unless all are. That tells a class which has raised its
    version from one that has taken the place of another.
    """
    listed = [base for base in cls.__mro__ if _version(base) != 1]
    if any(not is_library_class(base) for base in listed):
        listed += [base for base in cls.__mro__[:-1] if not is_library_class(base)]
    return {_key(base): _version(base) for base in listed}


def migrate(cls: type, state: dict[str, Any]) -> None:
    """Bring `state` up to date in place, from the most basic class to `cls`."""
    if KEY not in state or state[KEY] == (wanted := current(cls)):
        return
    saved = _saved_versions(cls, dict(state[KEY]))
    base: Any
    for base in reversed(cls.__mro__):
        was, now = saved.get(base, 1), _version(base)
        if was > now:
            raise pickle.UnpicklingError(
                f"{base.__name__} was saved with state_version {was}, and this code has only {now}: upgrade it."
            )
        if was < now:
            if "migrate_state" not in vars(base):
                raise pickle.UnpicklingError(
                    f"{base.__name__} was saved with state_version {was} and is now at {now}. "
                    f"Define {base.__name__}.migrate_state(state, version)."
                )
            base.migrate_state(state, was)
    state[KEY] = wanted


def _saved_versions(cls: type, saved: dict[str, int]) -> dict[type, int]:
    """The saved version of each of today's bases that was listed: under its name, in another module, or renamed."""
    lists_all = all(":" in key for key in saved)  # Format version 1 has bare names, of the classes beyond 1.
    found = {base: saved.pop(_key(base)) for base in cls.__mro__ if _key(base) in saved}
    users = [base for base in reversed(cls.__mro__) if not is_library_class(base)]
    for key, version in list(saved.items()):
        namesakes = [base for base in users if base not in found and base.__name__ == _bare(key)]
        if namesakes and not key.startswith("rlframe"):
            found[next((base for base in namesakes if _version(base) >= version), namesakes[0])] = saved.pop(key)
    gone = [key for key, version in saved.items() if version != 1 and not key.startswith("rlframe")]
    new = [base for base in users if base not in found and _version(base) != 1]
    if len(gone) == len(new) == 1 and (lists_all or new[0] is not cls or _was_called(cls, gone[0])):
        found[new[0]] = saved[gone[0]]
    return found


def _was_called(cls: type, name: str) -> bool:
    """Whether a pickle that names the class `name` is given `cls`."""
    in_rename = any(_bare(old) == name and _bare(new) == cls.__name__ for old, new in renamed.get({}).items())
    return in_rename or getattr(sys.modules.get(cls.__module__), name, None) is cls


def _version(cls: type) -> int:
    return cls.state_version if "state_version" in vars(cls) else 1  # type: ignore[attr-defined]


def _key(cls: type) -> str:
    return f"{stable_module(cls)}:{cls.__qualname__}"


def _bare(name: str) -> str:
    return name.replace(":", ".").rpartition(".")[2]
