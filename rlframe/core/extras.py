"""Optional dependencies, imported when they are first needed."""

import importlib
from typing import Any


def missing(package: str, extra: str) -> ImportError:
    return ImportError(f'{package} is not installed. In the rlframe folder, run: pip install ".[{extra}]"')


def require(module: str, extra: str) -> Any:
    """Import `module`, or say in one line which extra installs it."""
    package = module.partition(".")[0]
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if (error.name or package).partition(".")[0] != package:
            raise
        raise missing(package, extra) from None
