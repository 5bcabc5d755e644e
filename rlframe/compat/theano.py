"""Lets a fork's modules import Theano where it is not installed. Nothing enters `sys.modules`, so others still fail."""

import builtins
import importlib.util
import types
from collections.abc import Sequence
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any

from rlframe.compat.absent import Absent

REASON = "Theano is not installed"


class Loader(SourceFileLoader):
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


def is_missed_by(path: str) -> bool:
    """Whether the module in the file `path` may import Theano, and would fail."""
    return b"theano" in Path(path).read_bytes() and not _is_installed()


def _is_installed() -> bool:
    try:
        return importlib.util.find_spec("theano") is not None
    except ValueError:  # The program has put its own stand-in in sys.modules.
        return True
