"""Video files, encoded frame by frame."""

import weakref
from pathlib import Path
from typing import Any

import numpy as np

from rlframe.core.extras import require

FORMATS = (".mp4", ".gif")
DEFAULT_FPS = 30
MAX_GIF_FPS = 50  # Browsers slow down faster ones.
FILMING_FPS = 50


def filming_stride(steps_per_second: float) -> int:
    """The steps between frames. A fast simulation is filmed at every second or third step."""
    return max(1, round(steps_per_second / FILMING_FPS))


class VideoWriter:
    """Writes an MP4 or a GIF, by the ending of `path`."""

    def __init__(self, path: Path, fps: float) -> None:
        if path.suffix.lower() not in FORMATS:
            raise ValueError(f"A video's name must end in {' or '.join(FORMATS)}, got {path.name}")
        self._ffmpeg = require("imageio_ffmpeg", "video")
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path = path
        self.fps = fps
        self._encoder: Any = None

    def add(self, frame: np.ndarray) -> None:
        if self._encoder is None:
            options: dict[str, Any] = {"macro_block_size": 2}
            if self.path.suffix.lower() == ".gif":
                filters = f"fps={min(self.fps, MAX_GIF_FPS)},split[a][b];[a]palettegen[p];[b][p]paletteuse"
                options = {"codec": "gif", "pix_fmt_out": "pal8", "macro_block_size": 1, "quality": None}
                options["output_params"] = ["-vf", filters]
            size = frame.shape[1], frame.shape[0]
            path = str(self.path.absolute())
            self._encoder = self._ffmpeg.write_frames(path, size, fps=self.fps, ffmpeg_log_level="error", **options)
            self._encoder.send(None)
            weakref.finalize(self, self._encoder.close)
        self._encoder.send(np.ascontiguousarray(frame))

    def close(self) -> None:
        if self._encoder is not None:
            self._encoder.close()
