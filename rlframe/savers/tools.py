"""Modules, progress bars, TensorBoard's writer, and Stable-Baselines3's vector wrappers."""

import importlib
import inspect
import os
import sys
import types
from typing import Any

from rlframe.serializable.table import Reduction, blank_object, by_attributes, saves

BAR_OPTIONS = (
    *("desc", "total", "leave", "mininterval", "maxinterval", "ascii", "unit", "unit_scale", "unit_divisor"),
    *("smoothing", "bar_format", "postfix", "colour", "delay", "disable"),
)


@saves("builtins.module")
def _reduce_module(module: types.ModuleType) -> Reduction | None:
    return (importlib.import_module, (module.__name__,)) if sys.modules.get(module.__name__) is module else None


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
    return writer.log_dir if "://" in str(writer.log_dir) else os.path.abspath(writer.log_dir)


@saves("stable_baselines3.VecEnvWrapper")
def _reduce_vector_wrapper(wrapper: object) -> Reduction:
    """`VecNormalize` leaves out its env, and the others hold all members of their class, which do not pickle."""
    attributes = {name: value for name, value in vars(wrapper).items() if name != "class_attributes"}
    return blank_object, (type(wrapper),), attributes, None, None, fill_vector_wrapper


def fill_vector_wrapper(wrapper: object, attributes: dict[str, object]) -> None:
    """Fill in a saved wrapper of Stable-Baselines3."""
    vars(wrapper).update(attributes, class_attributes=dict(inspect.getmembers(type(wrapper))))
