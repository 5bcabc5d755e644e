"""Draw learning curves, with a panel for each task, a curve for each setting, and the spread over seeds."""

import argparse
import io
import math
import os
import re
import textwrap
import warnings
from pathlib import Path

import numpy as np

from rlframe.checkpoint import atomic
from rlframe.cli import options
from rlframe.core.extras import require
from rlframe.log.table import kept_files
from rlframe.train import progress, runs

Choices = tuple[tuple[str, str], ...]
Curve = tuple[list[float], list[float]]

LINE_STYLES = ("-", "--", ":", "-.")
LEGEND_WIDTH = 48


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dirs", metavar="DIR", nargs="+", type=options.path, help="a run's folder, or a CSV file")
    parser.add_argument("--x", metavar="COLUMN", default=progress.STEPS, help="the horizontal axis (%(default)s)")
    parser.add_argument("--y", metavar="COLUMN", default=progress.RETURN, help="the vertical axis (%(default)s)")
    parser.add_argument("-o", "--output", metavar="FILE", type=options.path, default=Path("progress.png"))


def run(given: argparse.Namespace) -> int:
    panels = _grouped(given)
    columns = min(len(panels), 2 if len(panels) == 4 else 3)
    rows = math.ceil(len(panels) / columns)
    size = (6.4, 4) if len(panels) == 1 else (4.8 * columns, 3.6 * rows)
    figure = require("matplotlib.figure", "plot").Figure(figsize=size, layout="constrained")
    colours: dict[str, int] = {}  # A label has the same one in every panel.
    for place, (task, groups) in enumerate(panels.items(), start=1):
        axes = figure.add_subplot(rows, columns, place)
        for label, curves in zip(_labels([dict(choices) for choices in groups]), groups.values(), strict=True):
            steps, values = _aligned(curves)
            mean, spread = values.mean(axis=0), values.std(axis=0)
            number = colours.setdefault(label, len(colours))
            style = {"color": f"C{number % 10}", "linestyle": LINE_STYLES[number // 10 % len(LINE_STYLES)]}
            label = ", ".join(filter(None, [label, f"{len(curves)} run{'s' * (len(curves) > 1)}"]))
            axes.plot(steps, mean, label=_wrapped(label), marker="o" if len(steps) == 1 else None, **style)
            axes.fill_between(steps, mean - spread, mean + spread, color=style["color"], alpha=0.2, linewidth=0)
            print(f"{task}, {label}: {_summary(given, steps, mean, spread)}")
        axes.set_title(task, parse_math=False)
        axes.set_xlabel(given.x.replace("_", " "), parse_math=False)
        axes.set_ylabel(f"{given.y.replace('_', ' ')} (band: ± 1 s.d.)", parse_math=False)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.3)
        axes.legend(fontsize="small", frameon=False)
    image = io.BytesIO()
    figure.savefig(image, format=given.output.suffix.lstrip(".").lower() or "png", dpi=200)
    atomic.write_bytes(given.output, image.getvalue())
    print(f"Wrote {given.output}")
    return 0


def _grouped(given: argparse.Namespace) -> dict[str, dict[Choices, list[Curve]]]:
    """The curves by task, and then by all else that is not the seed."""
    panels: dict[str, dict[Choices, list[Curve]]] = {}
    seen: dict[object, Path] = {}
    files: dict[bytes | Path | None, str] = {}
    for path in given.dirs:
        table = _table_in(path) if path.is_dir() else path
        try:
            curve = progress.read_curve(table, given.x, given.y)
        except progress.NoEpisodeYet as error:
            if not panels and path is given.dirs[-1]:
                raise
            warnings.warn(f"{error}. It is left out.", stacklevel=1)
            continue
        run = runs.described(table.parent)
        for choice, name in ((f"{runs.ENV}task file", run.task), ("trainer file", run.algo)):
            if name and (file := runs.own_file(name, run.folder)):  # Copies of a file count as one.
                identity = file.read_bytes() if file.is_file() else runs.own_file(name)
                run.choices[choice] = files.setdefault(identity, os.path.relpath(file))
        unnamed = "unknown task" if (given.x, given.y) == (progress.STEPS, progress.RETURN) else table.name
        task, choices = runs.short_name(run.task or "") or unnamed, tuple(sorted(run.choices.items()))
        if run.task and (first := seen.setdefault((task, choices, run.seed), path)) is not path:
            warnings.warn(f"{path} repeats {first}: same settings, same seed. The band is too narrow.", stacklevel=1)
        panels.setdefault(task, {}).setdefault(choices, []).append(curve)
    return panels


def _labels(groups: list[dict[str, str]]) -> list[str]:
    """For each group, its algorithm if there are several, and the choices that set it apart from its peers."""
    labels = []
    for own in groups:
        peers = [other for other in groups if other.get(runs.ALGO) == own.get(runs.ALGO)]
        words = [own.get(runs.ALGO, "")] * (len(peers) < len(groups))
        for name, value in own.items():
            if any(other.get(name) != value for other in (groups if name.startswith(runs.ENV) else peers)):
                short = name.removeprefix(runs.ENV)
                is_setting_too = short != name and any(short in other for other in groups)
                words.append(f"{'env ' * is_setting_too}{short}={value}")
        labels.append(", ".join(filter(None, words)) or ("default" if len(groups) > 1 else ""))
    return labels


def _wrapped(label: str) -> str:
    """In lines that break only between choices."""
    lines: list[str] = []
    for choice in re.split(r"(?<=,) (?=[\w ]+=|\d+ runs?$)", label):
        if lines and len(lines[-1]) + len(choice) < LEGEND_WIDTH:
            lines[-1] += f" {choice}"
        else:
            lines += textwrap.wrap(choice, LEGEND_WIDTH, break_long_words=False)
    return "\n".join(lines).replace("$", r"\$")


def _summary(given: argparse.Namespace, steps: np.ndarray, mean: np.ndarray, spread: np.ndarray) -> str:
    end = f"{steps[-1]:,.0f} steps" if given.x == progress.STEPS else f"{given.x} {steps[-1]:,.12g}"
    if given.y == progress.RETURN:
        return f"{mean[-1]:.1f} ± {spread[-1]:.1f} at {end}; best mean {mean.max():.1f}"
    extent = f"the mean lies between {mean.min():.6g} and {mean.max():.6g}"
    return f"{given.y} {mean[-1]:.6g} ± {spread[-1]:.6g} at {end}; {extent}"


def _table_in(folder: Path) -> Path:
    """The folder's progress.csv, or else its only log. Files that a log has set aside do not count."""
    found = set(folder.glob("*.csv"))
    found -= {kept for path in found for kept in kept_files(path).values()}
    if not found or folder / progress.FILE_NAME in found:
        return folder / progress.FILE_NAME
    if len(found) > 1:
        raise ValueError(f"{folder} holds {', '.join(sorted(path.name for path in found))}: name one of them")
    return found.pop()


def _aligned(curves: list[Curve]) -> tuple[np.ndarray, np.ndarray]:
    """The curves at common steps, where all have values. If there is no such place, up to the first one's end."""
    steps = np.unique(np.concatenate([own for own, _ in curves]))
    steps = steps[steps <= min(own[-1] for own, _ in curves)]
    if (started := steps >= max(own[0] for own, _ in curves)).any():
        steps = steps[started]
    return steps, np.array([np.interp(steps, *_averaged(*curve)) for curve in curves])


def _averaged(steps: list[float], values: list[float]) -> tuple[np.ndarray, np.ndarray]:
    """One point for each step: the mean of the rows that share it."""
    distinct, places = np.unique(steps, return_inverse=True)
    return distinct, np.bincount(places, values) / np.bincount(places)
