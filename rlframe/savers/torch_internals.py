"""All that rlframe knows of PyTorch's private names. It has no public way to any of these."""

import inspect
import sys
import weakref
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

TENSOR_HOOKS = ("_backward_hooks", "_post_accumulate_grad_hooks")
"""The dicts of what a tensor's `register_hook` and `register_post_accumulate_grad_hook` have been given."""

COMPILED_MODULE, COMPILED_FROM, COMPILED_CALL = "OptimizedModule", "_torchdynamo_orig_callable", "_compiled_call_impl"
"""What `torch.compile` makes of a module, where its function has the original, and what `Module.compile` sets."""

COMPILER_NOTES = ("_dynamo_static_input_type", "_is_torch_compile")
"""The attributes that compiling leaves on tensors and modules. Which of them it marks depends on its caches."""

WEIGHT_REFERENCES = "_flat_weight_refs"
"""A recurrent module's weak references, by which it sees that its weights were replaced."""

STEPPED = "_opt_called"
"""An optimiser's note to its schedulers that it has made a step."""


def hook_tables(tensor: Any) -> dict[str, dict[int, object]]:
    """The very dicts from which the handles of a tensor's hooks remove them, by name."""
    return {name: table for name in TENSOR_HOOKS if (table := getattr(tensor, name)) is not None}


def last_hook_id() -> int | None:
    """The id of the newest hook of any tensor, module or optimiser in this process, if PyTorch is in use."""
    hooks = sys.modules.get("torch.utils.hooks")
    return None if hooks is None else hooks.RemovableHandle.next_id - 1


def reserve_hook_ids(last: int) -> None:
    """Keep new hooks from taking the ids up to `last`, and so the places of loaded hooks."""
    from torch.utils.hooks import RemovableHandle

    RemovableHandle.next_id = max(RemovableHandle.next_id, last + 1)


def is_schedulers_step(step: object) -> bool:
    """Whether an optimiser's `step` is a scheduler's wrapper, which only warns of calls in the wrong order."""
    return hasattr(step, "_wrapped_by_lr_sched")


def stepped_by(function: Any) -> object:
    """The optimiser whose `step` is `function`, if that is such a wrapper. Otherwise None."""
    if not (is_schedulers_step(function) and "opt_ref" in function.__code__.co_freevars):
        return None
    return function.__closure__[function.__code__.co_freevars.index("opt_ref")].cell_contents()


class ScheduledStep:
    """A loaded optimiser's `step`, in place of that wrapper. Without one, a scheduler's first step warns."""

    _wrapped_by_lr_sched = True

    def __init__(self, optimizer: object) -> None:
        self._optimizer = weakref.ref(optimizer)

    def __call__(self, *args: object, **kwargs: object) -> object:
        optimizer: Any = self._optimizer()
        setattr(optimizer, STEPPED, True)
        return type(optimizer).step(optimizer, *args, **kwargs)

    def __reduce__(self) -> tuple[object, ...]:
        return ScheduledStep, (self._optimizer(),)


def is_parametrized(module: object) -> bool:
    """Whether `register_parametrization` has given `module` a class of its own."""
    return getattr(vars(type(module)).get("__getstate__"), "__module__", None) == "torch.nn.utils.parametrize"


def parametrize_class(module: Any, names: list[str]) -> None:
    """Give `module` such a class, with a property for each of `names`. No parametrization is run."""
    from torch.nn.utils import parametrize

    parametrize._inject_new_class(module)
    for name in names:
        parametrize._inject_property(module, name)


def compiled_from(compiled: Any) -> tuple[object, dict[str, object]] | None:
    """What `torch.compile` was given to make this function or module, and its keywords. None for anything else."""
    if type(compiled).__name__ == COMPILED_MODULE:
        original, context = compiled._orig_mod, compiled.dynamo_ctx
    elif inspect.isfunction(compiled) and compiled.__code__.co_qualname.startswith("_TorchDynamoContext.__call__."):
        cells = dict(zip(compiled.__code__.co_freevars, compiled.__closure__ or (), strict=True))
        original, context = getattr(compiled, COMPILED_FROM), cells["self"].cell_contents
        if inspect.isfunction(original) and original.__code__.co_qualname.startswith("wrap_inline."):
            original = vars(original)["__wrapped__"]
    else:
        return None
    options = _compile_options(context)
    return None if options is None else (original, options)


def tables_of_wrapper(compiled: object) -> dict[str, object]:
    """The hooks, buffers and parameters of what `torch.compile` has made of a module, apart from that module's own."""
    names = vars(sys.modules["torch"].nn.Module()).keys() - {"_modules", "training"}
    return {name: table for name in sorted(names) if (table := vars(compiled).get(name))}


def _compile_options(context: Any) -> dict[str, object] | None:
    import torch

    backend = context.callback
    while not isinstance(backend, torch._TorchCompileInductorWrapper | torch._TorchCompileWrapper):
        if (backend := getattr(backend, "_torchdynamo_orig_backend", None)) is None:
            return None
    options = {"dynamic": backend.dynamic, "fullgraph": context.fullgraph}
    if isinstance(backend, torch._TorchCompileInductorWrapper):
        return options | {"options": dict(backend.config) or None}
    name, function = backend.compiler_name, backend.compiler_fn
    is_registered = name in torch.compiler.list_backends(()) and torch._dynamo.lookup_backend(name) is function
    return options | backend.kwargs | {"backend": name if is_registered else function}
