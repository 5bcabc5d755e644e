"""List the built-in tasks, with their spaces and time limits."""

import argparse
import contextlib

import numpy as np

from rlframe.catalog import make
from rlframe.physics.models import without_console_log
from rlframe.spaces import Box, Space
from rlframe.tasks.registry import NAMED


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none."""


def run(given: argparse.Namespace) -> int:
    rows = [("Task", "Observations", "Actions", "Time limit")]
    for name in NAMED:
        with without_console_log(), contextlib.closing(make(name, seed=0)) as env:
            rows.append((name, described(env.observation_space), described(env.action_space, True), str(env.horizon)))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
    print("\nA task can also be gym:ID for any of Gymnasium's, or file.py:Class or module:Class for your own.")
    return 0


def described(space: Space, with_bounds: bool = False) -> str:
    """A `Box` by its shape, and perhaps its widest bounds."""
    if not isinstance(space, Box):
        parts = getattr(space, "spaces", None)
        return ", ".join(f"{key}: {described(part)}" for key, part in parts.items()) if parts else repr(space)
    shape = f"Box({', '.join(map(str, space.shape))})"
    return (
        f"{shape} within [{np.min(space.low):g}, {np.max(space.high):g}]" if with_bounds and space.flat_dim else shape
    )
