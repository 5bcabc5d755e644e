"""What a script makes outside `make_model`, and a resume therefore does not restore."""

import functools
import inspect
import numbers
from collections.abc import Iterable

from rlframe.checkpoint.scripts import global_names
from rlframe.core.checks import warn

CHANGED_BY_TRAINING = {"BaseAlgorithm", "VecNormalize", "RunningNormalize"}
ENVS = {"Env", "VecEnv"}


def variables(function: object) -> dict[str, object]:
    """The variables of the script that a function uses, by name. Those of the functions that it calls are not found."""
    if isinstance(function, functools.partial):
        given = {f"argument {number}": value for number, value in enumerate(function.args, 1)}
        return variables(function.func) | given | function.keywords
    if not inspect.isfunction(function):
        return {}
    used = global_names(function.__code__) & function.__globals__.keys()
    return {name: function.__globals__[name] for name in used} | dict(inspect.getclosurevars(function).nonlocals)


def numbers_of(make_model: object) -> dict[str, float]:
    """The numbers among the `variables`, such as a learning rate."""
    return {name: float(value) for name, value in variables(make_model).items() if isinstance(value, numbers.Real)}


def warn_of_unused(make_model: object, saved: dict[str, float], callbacks: Iterable[object]) -> None:
    """On a resume, name the script's numbers that have changed, and its objects that a saved copy has replaced."""
    for name, number in numbers_of(make_model).items():
        if repr(saved.get(name, number)) != repr(number):
            warn(f"make_model's {name} is {number:g} now, but the saved model was made with {saved[name]:g}.")
    in_callbacks = {id(value) for callback in callbacks for value in variables(callback).values()}
    for name, value in variables(make_model).items():
        classes = {base.__name__ for base in type(value).__mro__}
        if classes & CHANGED_BY_TRAINING or (classes & ENVS and id(value) in in_callbacks):
            warn(
                f"make_model uses {name}, but a resumed run has the saved copy, and leaves your {name} as it is. "
                "Make it inside make_model, and reach it through the model, as in model.get_env()."
            )
