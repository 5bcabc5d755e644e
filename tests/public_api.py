"""Describes what programs can rely on.

Run with a release's code and `--torch`, it prints that release's data/golden/api file. Without `--torch` it leaves
out the names that import PyTorch.
"""

import argparse
import importlib
import inspect
import json
import pkgutil
import sys
import typing

import rlframe
import rlframe.cli

MODULES = ("rlframe", "rlframe.spaces", "rlframe.compat", "rlframe.v5", "rlframe.typing")
# Classes that are not in `__all__`: users get their objects from functions, or the class on first use.
RETURNED = ("GymnasiumAdapter", "GymnasiumVectorAdapter", "NativeEnv", "NativeVectorEnv")
NEED_TORCH = ("PPO", "NeuralPolicy", "SB3Adapter")
SPECIAL_METHODS = ("__call__", "__enter__", "__exit__", "__len__", "__iter__", "__getitem__", "__contains__")


def is_ours(definition):
    return (getattr(definition, "__module__", None) or "").partition(".")[0] == "rlframe"


def public_names(module):
    names = getattr(module, "__all__", None)
    return names or [name for name, value in vars(module).items() if name[0] != "_" and is_ours(value)]


def members(cls):
    """The public names that `cls` gets from rlframe's own classes."""
    names = {name for base in cls.__mro__ if is_ours(base) for name in vars(base)}
    return sorted(name for name in names if name[0] != "_" or name in SPECIAL_METHODS)


def shown(default):
    if default is inspect.Parameter.empty:
        return "required"
    if callable(default):
        return getattr(default, "__name__", type(default).__name__)
    return "a marker" if " at 0x" in repr(default) else repr(default)


def parameters(definition):
    """Each as "name kind default". None for what is not a function or a class with a constructor."""
    function = definition.__init__ if inspect.isclass(definition) else definition
    if not (inspect.isfunction(function) or inspect.ismethod(function)):
        return None
    found = inspect.signature(function).parameters.values()
    return [f"{p.name} {p.kind.name} {shown(p.default)}" for p in found if p.name != "self"]


def find(name):
    return pkgutil.resolve_name(name)


def described(names):
    """The parameters of each of `names` and of a class's public names. A TypedDict's keys are listed too."""
    found = {}
    for name in names:
        found[name] = parameters(definition := find(name))
        if typing.is_typeddict(definition):
            found |= dict.fromkeys(f"{name}[{key}]" for key in definition.__annotations__)
        elif inspect.isclass(definition):
            found |= {f"{name}.{member}": parameters(getattr(definition, member)) for member in members(definition)}
    return found


def definitions():
    names = [f"{module}:{name}" for module in MODULES for name in public_names(importlib.import_module(module))]
    return described(names + [f"rlframe:{name}" for name in RETURNED])


def flags():
    """Each command's flags and positional arguments."""
    found = {}
    for command, module in rlframe.cli.COMMANDS.items():
        module.add_arguments(parser := argparse.ArgumentParser(add_help=False))
        positions = iter(range(sys.maxsize))
        for action in parser._actions:
            for flag in action.option_strings or [f"argument {next(positions)}"]:
                found[f"{command} {flag}"] = {
                    "required": action.required,
                    "default": shown(action.default),
                    "nargs": action.nargs,
                    "choices": list(action.choices or ()),
                }
    return found


if __name__ == "__main__":
    entries = {"flags": flags(), "definitions": definitions()}
    if "--torch" in sys.argv:
        entries["torch"] = described(f"rlframe:{name}" for name in NEED_TORCH)
    lines = {
        key: ",\n".join(f"{json.dumps(k)}: {json.dumps(v)}" for k, v in part.items()) for key, part in entries.items()
    }
    print("{" + ",\n".join(f'"{key}": {{\n{text}\n}}' for key, text in lines.items()) + "}")
