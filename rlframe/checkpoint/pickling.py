"""The pickler and unpickler behind `save` and `load`, and behind messages to worker processes."""

import functools
import io
import pickle
import pkgutil
import sys
import types
from collections.abc import Mapping
from typing import Any

import cloudpickle
import numpy as np

from rlframe.checkpoint import blobs, scripts
from rlframe.checkpoint.errors import CheckpointError
from rlframe.checkpoint.manifest import ClassList
from rlframe.serializable import PartlyFilled, SaveError
from rlframe.serializable.stand_ins import ATOMS, Discard, SavesItself

LARGE_TENSOR_BYTES = 1 << 20


class ScriptPickler(cloudpickle.Pickler):
    """cloudpickle, with a script's definitions bound on load (scripts.py)."""

    def __init__(self, file: Any, **options: Any) -> None:
        super().__init__(file, protocol=5, **options)
        self.saved_objects: Any = dict

    def reducer_override(self, obj: Any) -> Any:
        reduced = super().reducer_override(obj)
        if reduced is not NotImplemented and isinstance(obj, type | types.FunctionType):
            return scripts.reduce_definition(obj, reduced, self.saved_objects)
        return reduced


def dumps(obj: Any) -> bytes:
    """A pickle for another process. `pickle.loads` reads it."""
    file = io.BytesIO()
    ScriptPickler(file).dump(obj)
    return file.getvalue()


class CheckpointPickler(ScriptPickler):
    """Also hands large arrays to `put` in chunks, and notes what the manifest lists."""

    def __init__(self, put: blobs.Put) -> None:
        self.stream = blobs.ChunkStream(put)
        super().__init__(self.stream)
        self.put = put
        self.arrays: list[dict[str, Any]] = []
        self.classes = ClassList()

    def write(self, obj: Any, random_state: dict[str, Any]) -> dict[str, Any]:
        """Store `obj`, and return the manifest's entries for it."""
        self.saved_objects = functools.cache(lambda: scripts.objects_in(obj))
        try:
            self.dump((random_state, obj))
        except SaveError:
            raise
        except (TypeError, ValueError, pickle.PicklingError) as error:
            raise SaveError(f"Cannot save {_culprit(obj, type(obj).__name__, set())}: {error}") from error
        return {"classes": self.classes.entries(), "pickle": self.stream.finish(), "arrays": self.arrays}

    def reducer_override(self, obj: Any) -> Any:
        if type(obj) is np.ndarray:
            swapped = obj.ndim and not obj.dtype.isnative  # NumPy's own pickle can change the byte order.
            if (obj.nbytes >= blobs.LARGE_ARRAY_BYTES or swapped) and _is_plain(obj.dtype):
                return self._stored(blobs.write_array(obj, self.put))
            return NotImplemented if obj.flags.writeable and obj.flags.forc else obj.copy(order="A").__reduce_ex__(5)
        if type(obj) is PartlyFilled and _is_plain(obj.original.dtype):
            return self._stored(blobs.write_array(obj.original, self.put, obj.rows))
        if _is_large_plain_tensor(obj):
            return self._stored(blobs.write_array(obj.numpy(), self.put) | {"tensor": True})
        if isinstance(obj, SavesItself):
            self.classes.add(obj)
        return super().reducer_override(obj)

    def _stored(self, entry: dict[str, Any]) -> tuple[Any, ...]:
        self.arrays.append(entry)
        return stored_array, (len(self.arrays) - 1, "tensor" in entry)


def stored_array(index: int, tensor: bool) -> Any:
    """Names entry `index` of a checkpoint's arrays. `Unpickler` puts its own method in this function's place."""
    raise pickle.UnpicklingError("This pickle is part of a checkpoint: read that with rlframe.load")


class Unpickler(pickle.Unpickler):
    """Reads a checkpoint's pickle, or a plain one, with old names mapped to new ones."""

    def __init__(self, file: Any, path: Any, rename: Mapping[str, str] | None, arrays: list[np.ndarray]) -> None:
        super().__init__(file)
        self.path = path
        self.rename = dict(rename or {})
        self.arrays = arrays

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("rlframe", "stored_array"):
            return self._stored_array
        if (module, name) == ("rlframe", "bind_definition"):
            return self._bind_definition
        old = f"{module}.{name}"
        new = self._new_name(old)
        try:
            return super().find_class(module, name) if new is None else pkgutil.resolve_name(new)
        except (ImportError, AttributeError) as error:
            raise CheckpointError(
                f"{self.path} holds {old}, and {new or 'that'} cannot be imported ({error}). If it has moved, "
                f'load with rename={{"{old}": "new.module.{name}"}}, or rename its whole module.'
            ) from error

    def _new_name(self, old: str) -> str | None:
        prefixes = [prefix for prefix in self.rename if f"{old}.".startswith(f"{prefix}.")]
        prefix = max(prefixes, key=len, default=None)
        return None if prefix is None else self.rename[prefix] + old.removeprefix(prefix)

    def _stored_array(self, index: int, tensor: bool) -> Any:
        return self.find_class("torch", "from_numpy")(self.arrays[index]) if tensor else self.arrays[index]

    def _bind_definition(self, name: str | None, *saved_copy: Any) -> Any:
        if name and self._new_name(f"__main__.{name}"):
            try:
                return scripts.adopt(self.find_class("__main__", name))
            except CheckpointError:
                if f"__main__.{name}" in self.rename:
                    raise
        return scripts.bind_definition(name, *saved_copy)


def _is_plain(dtype: np.dtype) -> bool:
    return not dtype.hasobject and dtype.metadata is None and dtype.kind in "biufcmMSUV" and dtype.isbuiltin != 2


def _is_large_plain_tensor(obj: Any) -> bool:
    torch = sys.modules.get("torch")
    if torch is None or type(obj) is not torch.Tensor or obj.layout != torch.strided or obj.device.type != "cpu":
        return False
    numpy_has_dtype = obj.dtype in (torch.float32, torch.float64, torch.float16, torch.uint8, torch.int32, torch.int64)
    simple = obj.is_contiguous() and not obj.requires_grad and not vars(obj)
    return numpy_has_dtype and simple and obj.untyped_storage().nbytes() == obj.nbytes >= LARGE_TENSOR_BYTES


def _culprit(obj: Any, name: str, seen: set[int]) -> str:
    """The path to the innermost part of `obj` that does not pickle."""
    seen.add(id(obj))
    if isinstance(obj, dict):
        parts = {f"{name}[{key!r}]": value for key, value in obj.items()}
    elif isinstance(obj, list | tuple):
        parts = {f"{name}[{index}]": value for index, value in enumerate(obj)}
    else:
        parts = {f"{type(obj).__name__}.{key}": value for key, value in getattr(obj, "__dict__", {}).items()}
    for path, part in parts.items():
        if id(part) not in seen and type(part) not in ATOMS:
            try:
                cloudpickle.Pickler(Discard(), protocol=5).dump(part)
            except Exception:
                return _culprit(part, path, seen)
    return f"{name} ({type(obj).__name__})"
