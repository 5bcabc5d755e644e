"""A window that shows frames. It lives in a process of its own (viewer.py), so its OpenGL cannot clash with ours."""

import contextlib
import os
import struct
import subprocess
import sys
import weakref
from pathlib import Path

import numpy as np

from rlframe.rendering import RenderError

NO_DISPLAY = 'Use mode="rgb_array", or run under a virtual display (xvfb-run).'


class Window:
    def __init__(self, title: str) -> None:
        if sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
            raise RenderError(f"Cannot open a window: there is no display. {NO_DISPLAY}")
        viewer = Path(__file__).with_name("viewer.py")
        self._process = subprocess.Popen(
            [sys.executable, "-P", viewer, title], stdin=subprocess.PIPE, stdout=subprocess.PIPE, process_group=0
        )
        self.close = weakref.finalize(self, _end, self._process)
        answer = self._answer()
        if answer != "ready":
            self.close()
            raise RenderError(f"Cannot open a window on this display: {answer or 'the viewer ended'}. {NO_DISPLAY}")

    def show(self, image: np.ndarray) -> None:
        """Show a (height, width, 3) uint8 image. Once the user has closed the window, this does nothing."""
        assert self._process.stdin is not None
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(struct.pack("<II", image.shape[1], image.shape[0]))
            self._process.stdin.write(np.asarray(image, np.uint8).tobytes())
            self._process.stdin.flush()
            self._answer()

    def _answer(self) -> str:
        assert self._process.stdout is not None
        return self._process.stdout.readline().decode().strip()


def _end(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    with contextlib.suppress(BrokenPipeError), process:  # Closes the pipes and waits.
        pass
