"""Draw learning curves, with the mean and spread over the runs of each task."""

import argparse
import collections
import io
from pathlib import Path

import numpy as np

from rlframe.checkpoint import atomic
from rlframe.cli import options
from rlframe.extras import require
from rlframe.train import progress, tasks


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dirs", metavar="DIR", nargs="+", type=options.path, help="a run's folder, or its progress.csv")
    parser.add_argument("-o", "--output", metavar="FILE", type=options.path, default=Path("progress.png"))


def run(given: argparse.Namespace) -> int:
    groups = collections.defaultdict(list)
    for path in given.dirs:
        table = path / progress.FILE_NAME if path.is_dir() else path
        curve = progress.read_curve(table)
        groups[tasks.saved_task(table.parent) or "unknown task"].append(curve)
    figure = require("matplotlib.figure", "plot").Figure(figsize=(6.4, 4), layout="constrained")
    axes = figure.subplots()
    for task, curves in groups.items():
        steps, returns = _aligned(curves)
        mean, spread = returns.mean(axis=0), returns.std(axis=0)
        label = f"{task}, {len(curves)} run{'s' * (len(curves) > 1)}"
        [line] = axes.plot(steps, mean, label=label, marker="o" if len(steps) == 1 else None)
        axes.fill_between(steps, mean - spread, mean + spread, color=line.get_color(), alpha=0.2, linewidth=0)
        print(f"{label}: {mean[-1]:.1f} ± {spread[-1]:.1f} at {steps[-1]:,.0f} steps; best mean {mean.max():.1f}")
    axes.set(xlabel="env steps", ylabel="mean return (band: ± one standard deviation)")
    axes.grid(alpha=0.3)
    axes.legend()
    image = io.BytesIO()
    figure.savefig(image, format=given.output.suffix.lstrip(".").lower() or "png", dpi=120)
    atomic.write_bytes(given.output, image.getvalue())
    print(f"Wrote {given.output}")
    return 0


def _aligned(curves: list[tuple[list[float], list[float]]]) -> tuple[np.ndarray, np.ndarray]:
    """The curves at common steps, as far as the shortest goes."""
    steps = np.unique(np.concatenate([own for own, _ in curves]))
    steps = steps[steps <= min(own[-1] for own, _ in curves)]
    return steps, np.array([np.interp(steps, *curve) for curve in curves])
