"""Modules, annotations, counters, progress bars, and objects of TensorBoard, PyTorch and Stable-Baselines3."""

import ast
import importlib
import inspect
import itertools
import os
import sys
import types
from typing import Any

from rlframe.savers import torch_internals
from rlframe.serializable.table import Reduction, blank_object, by_attributes, saves

BAR_OPTIONS = (
    *("desc", "total", "leave", "mininterval", "maxinterval", "ascii", "unit", "unit_scale", "unit_divisor"),
    *("smoothing", "bar_format", "postfix", "colour", "delay", "disable"),
)


@saves("builtins.module")
def _reduce_module(module: types.ModuleType) -> Reduction | None:
    return (importlib.import_module, (module.__name__,)) if sys.modules.get(module.__name__) is module else None


@saves("annotationlib.ForwardRef", everywhere=False)
def _reduce_forward_reference(reference: Any) -> Reduction:
    """On Python 3.14 a dataclass's field may have one as its type. It holds all the globals of its module."""
    return str, (reference.__forward_arg__,)


@saves("itertools.count")
def _reduce_counter(counter: object) -> Reduction | None:
    """From Python 3.14 on it does not pickle, and only its text tells how far it has counted."""
    if type(counter) is not itertools.count:
        return None
    try:
        return itertools.count, ast.literal_eval(repr(counter).removeprefix("count")[:-1] + ",)")
    except (ValueError, SyntaxError):  # It counts in such numbers as fractions.
        return None


@saves("tqdm.tqdm")
def _reduce_bar(bar: Any) -> Reduction:
    options = {name: vars(bar)[name] for name in BAR_OPTIONS if name in vars(bar)} | {"initial": bar.n}
    if not bar.disable:
        options |= {"file": getattr(bar.fp, "_wrapped", bar.fp), "dynamic_ncols": bool(bar.dynamic_ncols)}
    return progress_bar, (type(bar), bar.iterable, options)


def progress_bar(cls: type, iterable: object, options: dict[str, object]) -> object:
    """A saved `tqdm` bar. It goes on counting from where it was, with a new clock."""
    return cls(iterable, **options)


@saves("torch.SummaryWriter", costly=True)
def _reduce_summary_writer(writer: Any) -> Reduction:
    """It is saved as if closed. It then starts a new event file in the same folder with its next entry."""
    writer.flush()
    return by_attributes(writer, vars(writer) | {"file_writer": None, "all_writers": None, "log_dir": _folder(writer)})


def _folder(writer: Any) -> str:
    return writer.log_dir if "://" in str(writer.log_dir) else os.path.realpath(writer.log_dir)


@saves("torch.Optimizer")
def _reduce_optimizer(optimizer: Any) -> Reduction | None:
    """Its own pickle has three attributes: no hooks, and nothing that a subclass such as `LBFGS` adds."""
    cls = type(optimizer)
    if (
        cls.__getstate__ is not sys.modules["torch"].optim.Optimizer.__getstate__
        or cls.__reduce__ is not object.__reduce__
    ):
        return None
    state = optimizer.__getstate__()
    dropped = {name: value for name, value in vars(optimizer).items() if name not in state and _matters(name, value)}
    return (blank_object, (cls,), state | dropped) if dropped else None


def _matters(name: str, value: object) -> bool:
    if name.startswith(torch_internals.OPTIMIZER_HOOKS):
        return bool(value)
    if name == "step":
        return not torch_internals.is_schedulers_step(value)
    return not name.startswith(torch_internals.OPTIMIZER_NOTES)


@saves("stable_baselines3.BaseCallback")
def _reduce_callback(callback: object) -> Reduction | None:
    """Its `globals` are a module's, with all built-ins and a notebook's shell among them. `learn` sets them again."""
    if type(callback).__getstate__ is not object.__getstate__ or not vars(callback).get("globals"):
        return None
    return blank_object, (type(callback),), vars(callback) | {"globals": {}}


@saves("stable_baselines3.HerReplayBuffer")
def _reduce_hindsight_buffer(buffer: object) -> Reduction:
    """Its own pickle leaves out the env, which computes the rewards."""
    return by_attributes(buffer)


@saves("stable_baselines3.VecEnvWrapper")
def _reduce_vector_wrapper(wrapper: object) -> Reduction:
    """`VecNormalize` leaves out its env, and the others hold all attributes of their class, which do not pickle."""
    attributes = {name: value for name, value in vars(wrapper).items() if name != "class_attributes"}
    return blank_object, (type(wrapper),), attributes, None, None, fill_vector_wrapper


def fill_vector_wrapper(wrapper: object, attributes: dict[str, object]) -> None:
    """Fill in a saved wrapper of Stable-Baselines3."""
    vars(wrapper).update(attributes, class_attributes=dict(inspect.getmembers(type(wrapper))))
