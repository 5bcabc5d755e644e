"""Draw learning curves, with the mean and spread over the runs of each task."""

import argparse
import collections
import io
from pathlib import Path

import numpy as np

from rlframe.checkpoint import atomic
from rlframe.cli import options
from rlframe.core.extras import require
from rlframe.log.table import kept_files
from rlframe.train import progress, tasks


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dirs", metavar="DIR", nargs="+", type=options.path, help="a run's folder, or a CSV file")
    parser.add_argument("--x", metavar="COLUMN", default=progress.STEPS, help="the horizontal axis (%(default)s)")
    parser.add_argument("--y", metavar="COLUMN", default=progress.RETURN, help="the vertical axis (%(default)s)")
    parser.add_argument("-o", "--output", metavar="FILE", type=options.path, default=Path("progress.png"))


def run(given: argparse.Namespace) -> int:
    groups = collections.defaultdict(list)
    for path in given.dirs:
        table = _table_in(path) if path.is_dir() else path
        curve = progress.read_curve(table, given.x, given.y)
        unnamed = "unknown task" if (given.x, given.y) == (progress.STEPS, progress.RETURN) else table.name
        groups[tasks.saved_task(table.parent) or unnamed].append(curve)
    figure = require("matplotlib.figure", "plot").Figure(figsize=(6.4, 4), layout="constrained")
    axes = figure.subplots()
    for task, curves in groups.items():
        steps, returns = _aligned(curves)
        mean, spread = returns.mean(axis=0), returns.std(axis=0)
        label = f"{task}, {len(curves)} run{'s' * (len(curves) > 1)}"
        [line] = axes.plot(steps, mean, label=label, marker="o" if len(steps) == 1 else None)
        axes.fill_between(steps, mean - spread, mean + spread, color=line.get_color(), alpha=0.2, linewidth=0)
        end = f"{steps[-1]:,.0f} steps" if given.x == progress.STEPS else f"{given.x} {steps[-1]:,.12g}"
        if given.y == progress.RETURN:
            print(f"{label}: {mean[-1]:.1f} ± {spread[-1]:.1f} at {end}; best mean {mean.max():.1f}")
        else:
            extent = f"the mean lies between {mean.min():.6g} and {mean.max():.6g}"
            print(f"{label}: {given.y} {mean[-1]:.6g} ± {spread[-1]:.6g} at {end}; {extent}")
    axes.set_xlabel(given.x.replace("_", " "), parse_math=False)
    axes.set_ylabel(f"{given.y.replace('_', ' ')} (band: ± one standard deviation)", parse_math=False)
    axes.grid(alpha=0.3)
    axes.legend()
    image = io.BytesIO()
    figure.savefig(image, format=given.output.suffix.lstrip(".").lower() or "png", dpi=120)
    atomic.write_bytes(given.output, image.getvalue())
    print(f"Wrote {given.output}")
    return 0


def _table_in(folder: Path) -> Path:
    """The folder's progress.csv, or else its only log. Files that a log has set aside do not count."""
    found = set(folder.glob("*.csv"))
    found -= {kept for path in found for kept in kept_files(path).values()}
    if not found or folder / progress.FILE_NAME in found:
        return folder / progress.FILE_NAME
    if len(found) > 1:
        raise ValueError(f"{folder} holds {', '.join(sorted(path.name for path in found))}: name one of them")
    return found.pop()


def _aligned(curves: list[tuple[list[float], list[float]]]) -> tuple[np.ndarray, np.ndarray]:
    """The curves at common steps, as far as the shortest goes."""
    steps = np.unique(np.concatenate([own for own, _ in curves]))
    steps = steps[steps <= min(own[-1] for own, _ in curves)]
    return steps, np.array([np.interp(steps, *_averaged(*curve)) for curve in curves])


def _averaged(steps: list[float], values: list[float]) -> tuple[np.ndarray, np.ndarray]:
    """One point for each step: the mean of the rows that share it."""
    distinct, places = np.unique(steps, return_inverse=True)
    return distinct, np.bincount(places, values) / np.bincount(places)
