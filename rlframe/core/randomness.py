"""Random streams: how objects get their own, and how the global ones are saved and shielded."""

import contextlib
import copy
import importlib.util
import numbers
import random
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
from numpy.random.mtrand import get_bit_generator, set_bit_generator

from rlframe.core.aliases import Integer

T = TypeVar("T")
Seed = TypeVar("Seed", Integer, int | None)

GLOBAL_GENERATORS: dict[str, object] = {
    "np.random": np.random.normal.__self__,  # type: ignore[attr-defined]
    "random": random.getstate.__self__,  # type: ignore[attr-defined]
}
"""The generators behind the functions of these two modules, by the modules' names."""


def resolve_seed(seed: Any) -> int:
    """The seed as an int. None draws one from the global `np.random`, so `np.random.seed` fixes a whole run."""
    if seed is None:
        return int(np.random.randint(2**63, dtype=np.int64))
    if isinstance(seed, bool) or not isinstance(seed, numbers.Integral):
        raise TypeError(f"seed must be an integer or None, got {seed!r}")
    if seed < 0:
        raise ValueError(f"seed must not be negative, got {seed}")
    return int(seed)


def with_seed(use: Callable[[Seed], T], seed: Seed) -> T:
    """`use(seed)`. If NumPy refuses the seed there, as `np.random.seed` does, `use` gets its low 32 bits instead."""
    try:
        return use(seed)
    except ValueError as error:
        if seed is None or seed < 2**32 or "2**32 - 1" not in str(error):
            raise
    return use(seed % 2**32)


def make_rng(seed: Integer | None) -> np.random.Generator:
    return np.random.default_rng(resolve_seed(seed))


def derive_rng(parent: Any, purpose: int) -> Any:
    """A stream that is fixed by `parent`'s present state and independent of it. `parent` does not advance."""
    if isinstance(parent, GlobalStream):
        return parent
    if not isinstance(parent, np.random.Generator | np.random.RandomState):
        return make_rng(None)
    return np.random.default_rng([purpose, int.from_bytes(copy.deepcopy(parent).bytes(16), "little")])


def overwrite_rng(old: Any, new: Any) -> Any:
    """Give `old` the state and seed sequence of `new` and return it, so that whoever shares it follows. Else `new`."""
    if type(old) is type(new) is np.random.Generator and type(old.bit_generator) is type(new.bit_generator):
        # The seed sequence, from which `spawn` works, can be set in no other way.
        pickled = new.bit_generator.state, copy.copy(new.bit_generator.seed_seq)
        old.bit_generator.__setstate__(pickled)  # type: ignore[attr-defined]
        return old
    return new


class GlobalStream:
    """The global `np.random`, usable wherever a Generator is. Copies of it draw from the same global state."""

    def integers(self, low: Any, high: Any = None, size: Any = None, dtype: Any = int, endpoint: bool = False) -> Any:
        if high is None:
            low, high = 0, low
        drawn = np.random.randint(low, np.asarray(high, np.int64) + endpoint, size)
        return np.asarray(drawn, dtype)[()]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(np.random, name)


def capture_global_state() -> dict[str, Any]:
    """The global random states of Python, NumPy and (if imported) PyTorch, as plain data."""
    state: dict[str, Any] = {"python": random.getstate(), "numpy": np.random.get_state(legacy=False)}
    if torch := sys.modules.get("torch"):
        state["torch"] = torch.get_rng_state().numpy().tobytes()
        if torch.cuda.is_initialized():
            state["cuda"] = [device.numpy().tobytes() for device in torch.cuda.get_rng_state_all()]
    return state


def restore_global_state(state: dict[str, Any]) -> None:
    random.setstate(state["python"])
    kind = state["numpy"]["bit_generator"]
    if get_bit_generator().__class__.__name__ != kind:
        set_bit_generator(getattr(np.random, kind)())
    np.random.set_state(state["numpy"])
    if "torch" in state and ("torch" in sys.modules or importlib.util.find_spec("torch")):
        import torch

        torch.set_rng_state(torch.frombuffer(bytearray(state["torch"]), dtype=torch.uint8))
        if state.get("cuda") and torch.cuda.device_count():
            _restore_cuda_state(state["cuda"])


def _restore_cuda_state(devices: list[bytes]) -> None:
    import torch

    try:
        # Until CUDA is initialised PyTorch queues such calls, and then runs any `manual_seed` last, however old.
        torch.cuda.init()
    except RuntimeError as error:
        warnings.warn(f"CUDA's random state is not restored, since CUDA cannot start: {error}", stacklevel=3)
        return
    for device, saved in enumerate(devices[: torch.cuda.device_count()]):
        torch.cuda.set_rng_state(torch.frombuffer(bytearray(saved), dtype=torch.uint8), device)


@contextlib.contextmanager
def global_state_kept() -> Iterator[None]:
    """Undo whatever the block draws from the global random states."""
    state = capture_global_state()
    try:
        yield
    finally:
        restore_global_state(state)


@contextlib.contextmanager
def numpy_stream_set_aside() -> Iterator[None]:
    """Let the block call `set_bit_generator`, and give the caller's stream back afterwards."""
    own = get_bit_generator()
    state: Any = np.random.get_state(legacy=False)
    try:
        yield
    finally:
        set_bit_generator(own)
        if state["has_gauss"]:  # Swapping generators drops the cached second Gaussian.
            np.random.set_state(state)
