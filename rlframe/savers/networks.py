"""PyTorch's modules and schedulers, where their own pickle falls short, and what `torch.compile` makes."""

import functools
import sys
import types
import weakref
from typing import Any

from rlframe.core.checks import warn
from rlframe.savers import torch_internals
from rlframe.savers.calls import Call
from rlframe.serializable import graph
from rlframe.serializable.stand_ins import SavesItself
from rlframe.serializable.table import Reduction, blank_object, saves, set_attributes

PICKLING_METHODS = ("__getstate__", "__setstate__", "__reduce__", "__reduce_ex__")


def _compiling(compiled: object) -> Reduction | None:
    """The call of `torch.compile` that gave `compiled`, if one did."""
    if (found := torch_internals.compiled_from(compiled)) is None:
        return None
    original, options = found
    return functools.partial(sys.modules["torch"].compile, **options), (original,)


@saves("builtins.function", everywhere=False)
def _reduce_compiled_function(function: types.FunctionType) -> Reduction | None:
    """With a state, however empty, a script's `@torch.compile` function is bound to its present definition."""
    if (optimizer := torch_internals.stepped_by(function)) is not None:
        return torch_internals.ScheduledStep, (optimizer,)
    if torch_internals.COMPILED_FROM not in vars(function) or graph.is_leaf(function):
        return None
    call = _compiling(function)
    return call and (*call, {}, None, None, set_attributes)


@saves(f"torch.{torch_internals.COMPILED_MODULE}")
def _reduce_compiled_module(module: object) -> Reduction | None:
    """Its own pickle forgets `dynamic` and `fullgraph`, and the hooks and buffers that were registered on it."""
    call, tables = _compiling(module), torch_internals.tables_of_wrapper(module)
    return (*call, tables, None, None, set_attributes) if call and tables else call


@saves("torch.Module")
def _reduce_module(module: Any) -> Reduction | None:
    compiled = vars(module).get(torch_internals.COMPILED_CALL)
    reduction: Reduction | None
    if torch_internals.is_parametrized(module):
        reduction = _reduce_parametrized(module)
    elif compiled is None:
        return None
    else:
        reduction = None if isinstance(module, SavesItself) else graph.own_reduction(module)
    if compiled is None:
        return reduction
    if reduction and isinstance(reduction[2], dict) and (call := _compiling(compiled)):
        return *reduction[:2], reduction[2] | {torch_internals.COMPILED_CALL: Call(*call)}, *reduction[3:]
    warn(
        f"{type(module).__name__} was compiled in place, and may load uncompiled, which can change its results. "
        "Call its compile() again after loading."
    )
    return reduction


def _reduce_parametrized(module: Any) -> Reduction:
    """Its class was made for it alone, and refuses to be pickled. Reading a parametrized tensor may change it."""
    base: Any = type(module).__base__
    blank = parametrized_module, (base, list(module.parametrizations))
    if references := vars(module).get(torch_internals.WEIGHT_REFERENCES):  # Its own pickling reads the weights.
        targets = [reference and reference() for reference in references]
        again = [None if target is None else Call(weakref.ref, (target,)) for target in targets]
        return *blank, vars(module) | {torch_internals.WEIGHT_REFERENCES: again}, None, None, set_attributes
    return *blank, base.__getstate__(module)


def parametrized_module(cls: Any, names: list[str]) -> object:
    """A blank module of `cls`, whose tensors of these `names` are computed by its parametrizations."""
    module = cls.__new__(cls)
    torch_internals.parametrize_class(module, names)
    return module


@saves("torch.LRScheduler", everywhere=False)
def _reduce_scheduler(scheduler: Any) -> Reduction | None:
    """It watches its optimiser's `step`, and the optimiser's pickle leaves that out."""
    cls, notes = type(scheduler), getattr(getattr(scheduler, "optimizer", None), "__dict__", {})
    pickles_itself = any(getattr(cls, name, None) is not getattr(object, name, None) for name in PICKLING_METHODS)
    if pickles_itself or not torch_internals.is_schedulers_step(notes.get("step")):
        return None
    state = dict(vars(scheduler)), notes.get(torch_internals.STEPPED, False)
    return blank_object, (cls,), state, None, None, fill_scheduler


def fill_scheduler(scheduler: Any, state: tuple[dict[str, object], bool]) -> None:
    """Fill in a saved scheduler. The second of `state` is whether its optimiser has made a step."""
    attributes, has_stepped = state
    set_attributes(scheduler, attributes)
    watched = {"step": torch_internals.ScheduledStep(scheduler.optimizer), torch_internals.STEPPED: has_stepped}
    set_attributes(scheduler.optimizer, watched)
