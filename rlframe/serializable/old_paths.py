"""Paths into a run's old folder, in what a constructor is given and in what it makes when it runs again."""

import argparse
import dataclasses
import gc
import os
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rlframe.core.checks import warn
from rlframe.serializable import graph, relocation
from rlframe.serializable.arguments import ARGS, KWARGS
from rlframe.serializable.stand_ins import SavesItself

MAX_DEPTH = 6  # Of nested arguments, which may form a cycle.


def replaced(argument: Any, depth: int = MAX_DEPTH) -> Any:
    """`argument`, which is a copy and may be changed, with its paths leading into the new folder."""
    if not depth or not relocation.active():
        return argument
    if type(argument) in (list, tuple):
        return type(argument)(replaced(item, depth - 1) for item in argument)
    if type(argument) is dict:
        argument.update({key: replaced(value, depth - 1) for key, value in argument.items()})
    elif dataclasses.is_dataclass(type(argument)) or isinstance(argument, argparse.Namespace | types.SimpleNamespace):
        replaced(getattr(argument, "__dict__", None), depth)
    if not relocation.has_moved(argument):
        return argument
    if isinstance(argument, str) and os.sep not in argument:  # A mode may be called "train", as the folder is.
        warn(
            f"The argument {argument!r} is taken for the run's folder, which has moved: the constructor "
            f"gets {relocation.followed(argument)!r}. If it is no path, load from another working folder."
        )
    return relocation.followed(argument)


def redirect_or_warn(attribute: str, parts: list[object]) -> None:
    """Redirect the logs among the `parts` of a rebuilt attribute, and warn of any other path into the old folder."""
    relocation.redirect(parts)
    if path := next(filter(relocation.has_moved, _paths(parts)), None):
        warn(
            f"The run's folder has moved, but the rebuilt {attribute} still names {path}, and may write there. "
            "A path in text cannot follow, unless it is a whole argument of a constructor that runs again."
        )


def _paths(parts: list[object]) -> Iterator[object]:
    """The paths that `parts` hold, and the texts that look like one. A recorded argument is not in use."""
    owners = [part for part in parts if issubclass(type(part), SavesItself)]
    recorded = {id(vars(owner).get(key)) for owner in owners for key in (ARGS, KWARGS)}
    for part in parts:
        if id(part) not in recorded:
            held = graph.parts_in_memory(part) if type(part) is types.FunctionType else gc.get_referents(part)
            yield from (x for x in (part, *held) if issubclass(type(x), Path) or (type(x) is str and os.sep in x))
