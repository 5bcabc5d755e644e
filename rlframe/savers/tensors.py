"""PyTorch's tensors, with their gradients and hooks. checkpoint/sharing.py decides which of them share memory."""

import ctypes
import sys
import warnings
from typing import Any, TypeAlias

import numpy as np

from rlframe.savers import torch_internals
from rlframe.serializable.stand_ins import reconstruct
from rlframe.serializable.table import Reduction, saves

Tensor: TypeAlias = Any  # PyTorch is imported only by those who use it.


def _torch() -> Any:
    import torch

    return torch


def is_plain(value: Any) -> bool:
    """Whether `value` is a dense tensor or parameter, which its storage, strides and `extras` describe in full."""
    torch = sys.modules.get("torch")
    if torch is None or type(value) not in (torch.Tensor, torch.nn.Parameter) or value.layout != torch.strided:
        return False
    return not (value.is_quantized or value.is_nested or value.is_conj() or value.is_neg())


def bytes_at(address: int, size: int, keeping_alive: object) -> np.ndarray:
    """Memory as an array. `Tensor.numpy` would forbid resizing the tensor from then on."""
    memory: Any = (ctypes.c_uint8 * size).from_address(address)
    memory.owner = keeping_alive
    return np.frombuffer(memory, np.uint8)


def elements_of(tensor: Tensor) -> np.ndarray:
    """An array that lies in memory exactly as a plain `tensor` on the CPU does."""
    storage, size = tensor.untyped_storage(), tensor.element_size()
    memory = bytes_at(storage.data_ptr(), storage.nbytes(), storage)
    strides = [stride * size for stride in tensor.stride()]
    return np.ndarray(tensor.shape, f"V{size}", memory, tensor.storage_offset() * size, strides)


def new_storage(size: int, content: bytes | bytearray | None = None) -> object:
    """Memory of PyTorch's own, which it aligns and can resize."""
    storage = _torch().UntypedStorage(size)
    if content:
        bytes_at(storage.data_ptr(), size, storage)[:] = np.frombuffer(content, np.uint8)
    return storage


def reduce_into(tensor: Tensor, memory: object, offset: int, content: object = None) -> Reduction:
    """Save a plain `tensor` as lying `offset` bytes into `memory`, to which it brings `content` if that is given."""
    layout = tensor.dtype, tuple(tensor.shape), tensor.stride()
    return saved_tensor, (type(tensor), memory, offset, layout, content), _extras(tensor), None, None, set_extras


def saved_tensor(cls: type, memory: Any, offset: int, layout: tuple[Any, ...], content: np.ndarray | None) -> Tensor:
    """A tensor in `memory`, which is a storage, or an array that it shares with NumPy."""
    torch, (dtype, shape, strides) = _torch(), layout
    if isinstance(memory, np.ndarray):
        memory, offset = torch.from_numpy(memory.reshape(-1, order="A").view(np.uint8)[offset:]).untyped_storage(), 0
    tensor = torch.empty(0, dtype=dtype, device=memory.device).set_(memory, offset // dtype.itemsize, shape, strides)
    if content is not None:
        elements_of(tensor)[...] = content
    return tensor if cls is torch.Tensor else cls(tensor, requires_grad=False)


@saves("torch.Tensor", costly=True, everywhere=False)
def _reduce_tensor(tensor: Tensor) -> Reduction:
    """For those that are not both plain and in the CPU's memory."""
    if is_plain(tensor) and tensor.numel() and not tensor.is_meta:
        return reduce_into(tensor, tensor.untyped_storage(), tensor.storage_offset() * tensor.element_size())
    extras = {"grad": _extras(tensor)["grad"]} | _hooks(tensor)
    return other_tensor, (tensor.__reduce_ex__(2),), extras, None, None, set_extras


def other_tensor(reduction: Reduction) -> object:
    """A sparse or otherwise unusual tensor, from its own reduction."""
    return reconstruct(None, reduction, None)


def _extras(tensor: Tensor) -> dict[str, object]:
    return {
        "requires_grad": tensor.requires_grad,
        "grad": tensor.grad if tensor.is_leaf or tensor.retains_grad else None,
        "hooks": () if tensor.is_leaf else (warn_of_lost_graph,),
        "attributes": dict(vars(tensor)),
    } | _hooks(tensor)


def _hooks(tensor: Tensor) -> dict[str, object]:
    """The tables themselves are saved, so that a saved handle still removes its hook."""
    if not (tables := torch_internals.hook_tables(tensor)):
        return {}
    return {"hook_tables": tables, "last_hook": max((key for table in tables.values() for key in table), default=0)}


def set_extras(tensor: Tensor, extras: dict[str, Any]) -> None:
    """Give a loaded tensor all that is not its values."""
    if extras.get("requires_grad"):
        tensor.requires_grad_()
    if extras["grad"] is not None:
        tensor.grad = extras["grad"]
    for name, table in extras.get("hook_tables", {}).items():
        torch_internals.reserve_hook_ids(extras["last_hook"])
        setattr(tensor, name, table)
    if tensor.requires_grad:  # Up to version 1.1.0, all hooks were saved in these two lists.
        for hook in extras.get("hooks", ()):
            tensor.register_hook(hook)
        for hook in extras.get("hooks_after", ()):
            tensor.register_post_accumulate_grad_hook(hook)
    tensor.__dict__.update(extras.get("attributes", {}))


def warn_of_lost_graph(gradient: Tensor) -> None:
    """The hook of a tensor that was computed from others: autograd's graph cannot be saved."""
    warnings.warn(
        "backward() has reached a tensor that was computed before the checkpoint. Its graph could not be saved, so its "
        "gradient stops here, and the run differs from the one it continues. Save only after backward().",
        stacklevel=2,
    )
