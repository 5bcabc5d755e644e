"""A figure of where a robot went with each of its skills."""

import io
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rlframe.core.checks import Array
from rlframe.core.extras import require
from rlframe.rendering.grid import Colour

LEGEND_ROWS = 20
STILL = 1e-9  # m; a coordinate that varies less has no joint to move it.


class PathsFigure:
    """A figure in the format that the ending of `path` names."""

    def __init__(self, path: Path) -> None:
        self.figure = require("matplotlib.figure", "plot").Figure(figsize=(6.4, 4.8), layout="constrained")
        self.path, self.format = path, path.suffix.lstrip(".").lower() or "png"
        if self.format not in self.figure.canvas.get_supported_filetypes():
            raise ValueError(f"A figure's name must end in a format such as .png, .pdf or .svg, got {path.name}")

    def draw(
        self, groups: Sequence[Sequence[Array]], labels: Sequence[str], colours: Sequence[Colour], title: str, dt: float
    ) -> bytes:
        """The file's content. Each group has the paths of one skill, with `dt` seconds between their points.

        They are seen from above. If the robot moves along one axis only, that is drawn against time.
        """
        axes = self.figure.add_subplot()
        spans = np.ptp(np.concatenate([path for group in groups for path in group]), axis=0)
        only = int(spans.argmax()) if spans.min() < STILL else None
        for group, label, colour in zip(groups, labels, colours, strict=True):
            for number, path in enumerate(group):
                across, up = path.T if only is None else (dt * np.arange(1, len(path) + 1), path[:, only])
                axes.plot(across, up, color=colour, linewidth=1.3, alpha=0.85, label=None if number else label)
                axes.plot(across[-1], up[-1], "o", color=colour, markersize=4, markeredgewidth=0)
        if only is None:
            axes.set(xlabel="x (m)", ylabel="y (m)")
            axes.set_aspect("equal", adjustable="datalim")
        else:
            axes.set(xlabel="time (s)", ylabel=f"{'xy'[only]} (m)", xlim=(0, None))
        axes.set_title(title, parse_math=False)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.3)
        columns = math.ceil(len(labels) / LEGEND_ROWS)
        self.figure.set_figwidth(5.4 + columns)
        legend = self.figure.legend(loc="outside right center", title="skill", ncols=columns, frameon=False, fontsize=8)
        for line in legend.get_lines():
            line.set(linewidth=3, alpha=1)
        content = io.BytesIO()
        self.figure.savefig(content, format=self.format, dpi=200)
        return content.getvalue()
