"""All that rlframe knows of PyTorch's private names. It has no public way to any of these."""

from typing import Any

FILE_WRITER = "torch.serialization", "_open_zipfile_writer"
"""The module and the function through which `torch.save` opens a path, in C++."""

MODULE_TABLES = ("_parameters", "_buffers", "_modules")
"""The dicts in which a `Module` keeps what reads as its attributes."""

OPTIMIZER_HOOKS = "_optimizer_"
"""How the names of an optimiser's tables of hooks start."""

OPTIMIZER_NOTES = ("_opt_called", "_warned", "_zero_grad_profile_name")
"""How the names of the attributes start that serve only an optimiser's warnings and its profiler."""

WRAPPED_HOOK, INVERSE_TRANSFORM, INVERSE = "_WrappedHook", "_InverseTransform", "_inv"
"""The classes of a `Module`'s hook for loading and of a transform's inverse, and the attribute between those two."""


def gradient_hooks(tensor: Any) -> list[object]:
    """What `register_hook` has been given."""
    return list((tensor._backward_hooks or {}).values())


def accumulation_hooks(tensor: Any) -> list[object]:
    """What `register_post_accumulate_grad_hook` has been given."""
    return list((tensor._post_accumulate_grad_hooks or {}).values()) if tensor.is_leaf else []


def is_schedulers_step(step: object) -> bool:
    """Whether an optimiser's `step` is a scheduler's wrapper, which only warns of calls in the wrong order."""
    return hasattr(step, "_wrapped_by_lr_sched")
