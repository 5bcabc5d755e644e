"""Finding the file of an env's model."""

import os
import sys
from pathlib import Path
from typing import Any

_PACKAGE = Path(__file__).resolve().parents[1]
ASSETS = _PACKAGE / "assets" if (_PACKAGE / "assets").is_dir() else _PACKAGE.parent / "assets"


def folder_of(cls: type) -> str | None:
    """The folder of the file that defines `cls`, if it has one."""
    source_file = getattr(sys.modules.get(cls.__module__), "__file__", None)
    return source_file and os.path.dirname(os.path.abspath(source_file))


def find_model(env: Any, file_path: Any) -> Path:
    """`file_path`, or else `env.FILE`. A relative `file_path` starts from the working folder, `FILE` from the class."""
    name = env.FILE if file_path is None else file_path
    if not isinstance(name, str | os.PathLike):
        raise TypeError(f"{type(env).__name__} needs a model's path in FILE or in file_path, got {name!r}")
    owner = next(base for base in type(env).__mro__ if "FILE" in vars(base))
    beside = Path(vars(owner).get("_script_folder") or folder_of(owner) or Path.cwd())
    folders = [beside, ASSETS, Path.cwd()] if file_path is None else [Path.cwd(), beside, ASSETS]
    places = list(dict.fromkeys(folder / Path(name).expanduser() for folder in folders))
    for place in places:
        if place.is_file():
            return place
    raise FileNotFoundError(f"There is no model file {name}: looked for {', '.join(map(str, places))}")
