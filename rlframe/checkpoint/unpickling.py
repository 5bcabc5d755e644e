"""The unpickler behind `load`."""

import pickle
import pkgutil
import platform
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

from rlframe.checkpoint import scripts
from rlframe.checkpoint.bytecode import ForeignBytecode
from rlframe.checkpoint.errors import CheckpointError
from rlframe.serializable import relocation, versions


def stored_array(index: int, tensor: bool) -> object:
    """Names entry `index` of a checkpoint's arrays. `Unpickler` puts its own method in this function's place."""
    raise pickle.UnpicklingError("This pickle is part of a checkpoint: read that with rlframe.load")


class Loading:
    """What `load` adds to an unpickler: stored arrays, and old names mapped to new ones. `python` wrote the file."""

    memo: Any

    def __init__(
        self,
        file: BinaryIO,
        path: Path,
        rename: Mapping[str, str] | None,
        arrays: Sequence[object] = (),
        python: str = platform.python_version(),
    ) -> None:
        super().__init__(file)  # type: ignore[call-arg]
        self.path = path
        self.rename = dict(rename or {})
        self.arrays = arrays
        self.definitions: Mapping[str, object] = {}  # A script's, which the pickle around this one has loaded.
        self.relocation: relocation.Relocation | None = None
        self._foreign = ForeignBytecode(python, path)

    def load(self) -> Any:
        token = versions.renamed.set(self.rename)
        try:
            with relocation.applied(self.relocation):
                loaded = super().load()  # type: ignore[misc]
                if relocation.active():
                    relocation.redirect(self.memo.copy().values())
        finally:
            versions.renamed.reset(token)
        self.memo.clear()
        self._foreign.warn()
        return loaded

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("pkgutil", "resolve_name"):
            return lambda stable: self.find_class(*stable.split(":")) if ":" in stable else pkgutil.resolve_name(stable)
        if (module, name) == ("rlframe", "stored_array"):
            return self._stored_array
        if (module, name) == ("rlframe", "bind_definition"):
            return self._bind_definition
        if (module, name) == ("rlframe", "fill_definition"):
            return self._fill_definition
        old = f"{module}.{name}"
        new = self._new_name(old)
        try:
            found = super().find_class(module, name) if new is None else pkgutil.resolve_name(new)  # type: ignore[misc]
        except (ImportError, AttributeError) as error:
            raise CheckpointError(
                f"{self.path} holds {old}, and {new or 'that'} cannot be imported ({error}). If it has moved, "
                f'load with rename={{"{old}": "new.module.{name}"}}, or rename its whole module.'
            ) from error
        return self._foreign.guarded(module, name, found)

    def _new_name(self, old: str) -> str | None:
        prefixes = [prefix for prefix in self.rename if f"{old}.".startswith(f"{prefix}.")]
        prefix = max(prefixes, key=len, default=None)
        return None if prefix is None else self.rename[prefix] + old.removeprefix(prefix)

    def _stored_array(self, index: int, tensor: bool) -> object:
        return self.find_class("torch", "from_numpy")(self.arrays[index]) if tensor else self.arrays[index]

    def _bind_definition(self, name: str | None, *saved_copy: Any) -> object:
        if name and name in self.definitions:
            return self.definitions[name]
        if name and self._new_name(f"__main__.{name}"):
            try:
                return scripts.adopt(self.find_class("__main__", name))
            except CheckpointError:
                if f"__main__.{name}" in self.rename:
                    raise
        return scripts.bind_definition(name, *saved_copy)

    def _fill_definition(self, definition: object, saved: Any) -> None:
        if not any(definition is given for given in self.definitions.values()):
            scripts.fill_definition(definition, saved)


class Unpickler(Loading, pickle.Unpickler):
    """Reads a checkpoint's pickle, or a plain one."""
