"""`NAME=VALUE` on the command line, read as people type it."""

import argparse
import ast
import contextlib
import difflib
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from gymnasium.envs import registration

from rlframe.catalog import env_maker, task_class
from rlframe.core import annotated
from rlframe.suites.gym.gym_env import GymEnv

WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False, "none": None, "null": None}


def assignment(text: str) -> tuple[str, str]:
    """The type of such an option: its name, and the text of its value."""
    name, equals, value = text.partition("=")
    if not (equals and name.strip()):
        raise argparse.ArgumentTypeError(f"must be NAME=VALUE, got {text!r}")
    return name.strip().replace("-", "_"), value


def read(text: str) -> object:
    """A number, a boolean, None, a list or a Python literal if `text` looks like one, and otherwise `text`."""
    word = text.strip()
    if word.lower() in WORDS:
        return WORDS[word.lower()]
    for number in (int, float):
        with contextlib.suppress(ValueError):
            return number(word)
    with contextlib.suppress(ValueError, TypeError, SyntaxError):
        value = ast.literal_eval(word)
        return list(value) if isinstance(value, tuple) else value
    if bracketed := re.fullmatch(r"\[([^][]*)\]|\(([^()]*)\)", word):
        inner = (bracketed[1] or bracketed[2] or "").strip()
        return [read(item.strip()) for item in inner.split("," if "," in inner else None) if item.strip()]
    items = [read(item) for item in word.split(",")] if "," in word else [text]
    return text if any(isinstance(item, str) for item in items) else items


def read_all(option: str, pairs: Iterable[tuple[str, str]], defaults: Mapping[str, object]) -> dict[str, object]:
    """The values of a repeated option. Where a name has a default, its value must be of the same kind."""
    values: dict[str, object] = {}
    for name, text in pairs:
        value, default = read(text), defaults.get(name)
        if isinstance(default, str) and not isinstance(value, str) and text.strip().lower() != "none":
            value = text
        elif isinstance(default, bool) and value is not None:
            if value not in (True, False):
                raise ValueError(f"{option} {name} must be true or false, got {text!r}")
            value = bool(value)
        elif isinstance(default, int | float) and isinstance(value, str | bool):
            raise ValueError(f"{option} {name} must be a number, got {text!r}")
        elif isinstance(default, int | float) and isinstance(value, list) and text.strip()[0] not in "[(":
            raise ValueError(f"{option} {name} must be a number without commas, or a list in brackets, got {text!r}")
        elif isinstance(default, list | tuple | dict) and isinstance(value, str):
            raise ValueError(f"{option} {name} must be written like {default!r}, got {text!r}")
        elif isinstance(default, float) and math.isfinite(default) and isinstance(value, int):
            value = float(value)  # An array made from an int would round all that is put in it.
        elif isinstance(default, int) and isinstance(value, float) and value.is_integer():
            value = int(value)
        if values.setdefault(name, value) is not value and values[name] != value:
            raise ValueError(f"{option} gives {name} twice, as {values[name]!r} and as {value!r}")
    return values


def env_kwargs(task: str, pairs: Sequence[tuple[str, str]]) -> dict[str, object]:
    """The values of `--env-arg`."""
    keywords = read_all("--env-arg", pairs, env_defaults(task) if pairs else {})
    if "seed" in keywords:
        raise ValueError("--env-arg cannot give the seed, since each env needs another: use --seed")
    return keywords


@contextlib.contextmanager
def naming_unknown_keywords(task: str, keywords: Mapping[str, object]) -> Iterator[None]:
    """Around the making of an env, since only a constructor knows what its **kwargs take."""
    try:
        yield
    except Exception as error:
        known = env_defaults(task) if keywords else {}
        if unknown := [name for name in keywords if name not in known and repr(name) in str(error)]:
            raise unknown_name("--env-arg", unknown[0], known) from error
        raise


def env_defaults(task: str) -> dict[str, object]:
    """The keywords of a task's constructor and of those that it passes its `**kwargs` to, with their defaults."""
    maker, args = env_maker(task)
    own = _keywords(maker)
    if (inside := task_class(task)) is not maker:
        own = _keywords(inside) | {"max_episode_steps": None} | own
    elif maker is GymEnv and (spec := registration.registry.get(args[0].rpartition(":")[2])):
        entry = spec.entry_point
        inner = _keywords(registration.load_env_creator(entry) if isinstance(entry, str) else entry)
        own = inner | {"max_episode_steps": spec.max_episode_steps} | own
    return {name: default for name, default in own.items() if name not in ("seed", "env_name")}


def unknown_name(option: str, name: str, known: Iterable[str]) -> ValueError:
    """The error for a name that `option` does not take."""
    names = list(known)
    hint = "".join(f" Did you mean {close}?" for close in difflib.get_close_matches(name, names, n=1))
    return ValueError(f"{option} does not know {name!r}.{hint} It knows: {', '.join(names) or 'no name for this task'}")


def _keywords(maker: Any) -> dict[str, object]:
    bases: Any = maker.__mro__[:-1] if isinstance(maker, type) else ()
    found: dict[str, object] = {}
    for function in [base.__init__ for base in bases if "__init__" in vars(base)] or [maker]:
        parameters = list(annotated.signature(function).parameters.values())[function is not maker :]
        for parameter in parameters:
            if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                found.setdefault(parameter.name, parameter.default)
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
            break
    return found
