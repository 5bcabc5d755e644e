"""Several pictures side by side in one, each with a label."""

import math
import os
from collections.abc import Sequence

import numpy as np

from rlframe.core.checks import Array
from rlframe.core.extras import require

Colour = tuple[float, float, float]
"""Red, green and blue, from 0 to 1."""

WIDTH = 960  # Of the whole picture, in pixels, if the tiles' limits allow.
MIN_TILE_WIDTH, MAX_TILE_WIDTH = 128, 480
GAP = 2
WHITE = 255


class Grid:
    """Keeps a tile for each label. `image` is the whole picture."""

    def __init__(self, labels: Sequence[str], colours: Sequence[Colour]) -> None:
        n = len(labels)
        least = math.ceil(math.sqrt(n))
        self.columns = least + 1 if n % least and not n % (least + 1) else least  # Full rows look better.
        self.width = min(max(WIDTH // self.columns, MIN_TILE_WIDTH), MAX_TILE_WIDTH)
        self.height = self.width * 3 // 8 * 2
        shape = math.ceil(n / self.columns) * (self.height + GAP) - GAP, self.columns * (self.width + GAP) - GAP
        self.image = np.full((*shape, 3), WHITE, np.uint8)
        self._badges = [_badge(*pair, size=12 + self.width // 24) for pair in zip(labels, colours, strict=True)]

    def put(self, index: int, picture: Array) -> None:
        """Fill a tile. A picture of another size is scaled to fit, and keeps its proportions."""
        top, left = index // self.columns * (self.height + GAP), index % self.columns * (self.width + GAP)
        tile = self.image[top : top + self.height, left : left + self.width]
        stride = max(picture.shape[0] / self.height, picture.shape[1] / self.width)
        rows, columns = ((np.arange(round(size / stride)) * stride).astype(int) for size in picture.shape[:2])
        tile[: len(rows), : len(columns)] = picture[np.ix_(rows, columns)]
        badge = self._badges[index][:, : self.width]
        tile[: badge.shape[0], : badge.shape[1]] = badge


def _badge(label: str, colour: Colour, size: int) -> Array:
    """`label` in white on `colour`."""
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    pygame = require("pygame", "video")
    pygame.font.init()
    background = [round(WHITE * part) for part in colour]
    text = pygame.font.Font(None, size).render(f"  {label}  ", True, [WHITE] * 3, background)
    badge = np.full((text.get_height() + 2 * GAP + 1, text.get_width(), 3), background, np.uint8)
    badge[GAP + 1 : -GAP] = pygame.surfarray.array3d(text).swapaxes(0, 1)
    return badge
