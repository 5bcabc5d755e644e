"""Images as a world model's observations (Hafner et al., 2019): fewer bits, centred, and with dequantisation noise."""

import numpy as np
from numpy.typing import ArrayLike

from rlframe.core.checks import Array, count
from rlframe.core.randomness import make_rng


def checked_bit_depth(bit_depth: int) -> int:
    if count("bit_depth", bit_depth) > 8:
        raise ValueError(f"bit_depth must be from 1 to 8, got {bit_depth}")
    return int(bit_depth)


def preprocess_observation(image: ArrayLike, bit_depth: int, rng: np.random.Generator | None = None) -> Array:
    """Quantise an image and centre it, with uniform noise that fills each quantisation step.

    Args:
        image: Pixels from 0 to 255, in any shape.
        bit_depth: How many bits of each to keep, from 1 to 8.
        rng: Draws the noise. Without it, a generator is seeded from `np.random`.

    Returns:
        float32 values in [-0.5, 0.5), in the shape of `image`.
    """
    bits, pixels = checked_bit_depth(bit_depth), np.asarray(image)
    if pixels.dtype != np.uint8 and not (pixels.dtype.kind in "iuf" and ((pixels >= 0) & (pixels <= 255)).all()):
        raise ValueError(f"image must hold values from 0 to 255, got {pixels.dtype} values outside that")
    step = np.float32(2.0**-bits)
    lowest = (pixels.astype(np.uint8) >> (8 - bits)) * step - np.float32(0.5)
    noisy = lowest + (rng or make_rng(None)).random(pixels.shape, np.float32) * step
    return np.where(noisy < lowest + step, noisy, lowest)  # Rounding can carry the sum into the next step.


def postprocess_observation(observation: ArrayLike, bit_depth: int) -> Array:
    """Undo `preprocess_observation`, as far as that can be done.

    Args:
        observation: An array or a tensor. Values out of range are clipped. A uint8 image is only quantised.
        bit_depth: The one that it was made with.

    Returns:
        The quantised uint8 image.
    """
    bits = checked_bit_depth(bit_depth)
    values = np.asarray(observation.detach().cpu() if hasattr(observation, "detach") else observation)
    if values.dtype == np.uint8:
        return values >> (8 - bits) << (8 - bits)
    values = values.astype(np.float64)
    levels = np.clip(np.floor(values * 2**bits) + 2 ** (bits - 1), 0, 2**bits - 1)
    return levels.astype(np.uint8) << (8 - bits)
