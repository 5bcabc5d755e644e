"""Functions that another version of Python saved by value. Running their bytecode would crash the interpreter."""

import gc
import platform
import types
import warnings
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

QUALIFIED_NAME, FREE_VARIABLES = 12, 16  # Their places among the arguments of types.CodeType.

REFUSAL = """
def enclosing({captured}):
    def refuse(*_args_, **_kwargs_):
        ({captured})
        raise RuntimeError({message!r})
    return refuse
"""


class ForeignBytecode:
    """Gives such functions a body that raises. `python` is the version that saved the file `path`."""

    def __init__(self, python: str, path: Path) -> None:
        self.python, self.path = python.rpartition(".")[0], path
        self.applies = self.python != platform.python_version().rpartition(".")[0]
        self.functions: weakref.WeakSet[types.FunctionType] = weakref.WeakSet()
        self.refusals: set[types.CodeType] = set()

    def guarded(self, module: str, name: str, found: Any) -> Any:
        """What a pickle gets for the global `name`, which is `found`."""
        if not (self.applies and module.startswith("cloudpickle")):
            return found
        if name == "_builtin_type":
            return lambda kind: self._refusing_code if kind == "CodeType" else found(kind)
        return self._noting(found) if name == "_make_function" else found

    def warn(self) -> None:
        """Name those that the loaded object holds. The others have given way to the running script's."""
        if not self.functions:
            return
        gc.collect()
        if names := sorted(
            {function.__qualname__ for function in self.functions if function.__code__ in self.refusals}
        ):
            warnings.warn(
                f"{self.path} was saved by Python {self.python}, and holds bytecode that only it can run: "
                f"{', '.join(names)}. The rest has loaded. Assign new functions, or use Python {self.python}.",
                stacklevel=2,
            )

    def _refusing_code(self, *fields: Any) -> types.CodeType:
        name, captured = fields[QUALIFIED_NAME], fields[FREE_VARIABLES]
        message = f"{name} was saved by Python {self.python}, and runs only there: use that Python, or define it anew."
        namespace: dict[str, Any] = {}
        exec(
            REFUSAL.format(captured="".join(f"v{index}, " for index in range(len(captured))), message=message),
            namespace,
        )
        code = namespace["enclosing"](*captured).__code__.replace(co_name=name.rpartition(".")[2], co_qualname=name)
        self.refusals.add(code)
        return code

    def _noting(self, make: Callable[..., types.FunctionType]) -> Callable[..., types.FunctionType]:
        def make_and_note(*args: object) -> types.FunctionType:
            self.functions.add(function := make(*args))
            return function

        return make_and_note
