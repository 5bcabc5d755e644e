"""Optional dependencies, imported when they are first needed."""

import importlib
import sys
from typing import Any

REQUIREMENTS = {
    "box2d": ("box2d>=2.3.10", "pygame-ce>=2.5"),
    "compat": ("mako>=1.3",),
    "control": ("dm_control>=1.0.54",),
    "gym": ("gym==0.26.2",),
    "onnx": ("onnx>=1.17", "onnxscript>=0.5", "torch>=2.9"),
    "plot": ("matplotlib>=3.8",),
    "ray": ("ray>=2.61",),
    "sb3": ("stable-baselines3>=2.9",),
    "tensorboard": ("tensorboard>=2.18",),
    "torch": ("torch>=2.4",),
    "video": ("imageio-ffmpeg>=0.5", "pygame-ce>=2.5"),
}
"""What each extra of setup.py installs, for users who have a wheel and not the folder."""

NEWEST_PYTHON = {"box2d": "3.13", "control": "3.12"}
"""The extras that have no wheels for later Pythons, where the markers in setup.py leave them out."""


def is_left_out(extra: str) -> bool:
    """Whether `extra` cannot be installed on this Python."""
    return extra in NEWEST_PYTHON and sys.version_info[:2] > tuple(map(int, NEWEST_PYTHON[extra].split(".")))


def missing(package: str, extra: str) -> ImportError:
    if is_left_out(extra):
        return ImportError(
            f'{package} is not installed, and the extra "{extra}" has no wheels for this Python. '
            f"Use Python {NEWEST_PYTHON[extra]} or older."
        )
    requirements = " ".join(f'"{requirement}"' for requirement in REQUIREMENTS[extra])
    return ImportError(
        f"{package} is not installed. Run: pip install {requirements} "
        f'or, in the rlframe folder, run: pip install ".[{extra}]"'
    )


def require(module: str, extra: str) -> Any:
    """Import `module`, or say in one line which extra installs it."""
    package = module.partition(".")[0]
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if (error.name or package).partition(".")[0] != package:
            raise
        raise missing(package, extra) from None
