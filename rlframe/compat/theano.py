"""Lets a fork's modules import Theano where it is not installed. Nothing enters `sys.modules`, so others still fail."""

import builtins
import importlib.util
import types
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from typing import Any

from rlframe.compat.absent import Absent

REASON = "Theano is not installed"


class _Loader(SourceFileLoader):
    def exec_module(self, module: types.ModuleType) -> None:
        usual = builtins.__import__

        def excusing_import(
            name: str, globals: Any = None, locals: Any = None, fromlist: Sequence[str] | None = (), level: int = 0
        ) -> Any:
            if globals is vars(module) and not level and name.partition(".")[0] == "theano":
                return Absent(name if fromlist else "theano", REASON)
            return usual(name, globals, locals, fromlist, level)

        builtins.__import__ = excusing_import
        try:
            super().exec_module(module)
        finally:
            builtins.__import__ = usual


def excusing(spec: ModuleSpec) -> ModuleSpec | None:
    """`spec`, changed so that its module's imports of Theano succeed. None if it has no need of that."""
    loader = spec.loader
    if not isinstance(loader, SourceFileLoader) or b"theano" not in Path(loader.path).read_bytes() or _is_installed():
        return None
    spec.loader = _Loader(loader.name, loader.path)
    return spec


def _is_installed() -> bool:
    try:
        return importlib.util.find_spec("theano") is not None
    except ValueError:  # The program has put its own stand-in in sys.modules.
        return True
