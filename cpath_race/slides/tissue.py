"""Tell tissue from glass and pen on an overview.

The test is colour relative to the slide's own glass, with a fixed threshold. A threshold fitted to the
histogram, as Otsu's is, drops pale stroma and fat beside dark tissue, and halves a slide that has no glass.
"""

from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

OVERVIEW_MPP = 8.0

_FAINTEST_STAIN = 8  # of 255, between the most and least absorbed channels
_GAP_UM = 56  # closed, so that the thin walls of fat cells join up
_HOLE_UM2 = 200**2  # filled: fat cells and small vessels
_SPECK_UM2 = 100**2
_PEN_WIDTH_UM = 40


class Masks(NamedTuple):
    tissue: np.ndarray
    pen: np.ndarray


def find_tissue(picture: Image.Image, mpp: float) -> Masks:
    glass = _glass_colour(np.asarray(picture)[::4, ::4].reshape(-1, 3))
    balance = [min(round(level * 255 / white), 255) for white in glass for level in range(256)]
    red, green, blue = (np.asarray(band, np.int16) for band in picture.point(balance).split())
    brightest = np.maximum(np.maximum(red, green), blue)
    colour = brightest - np.minimum(np.minimum(red, green), blue)

    black = (brightest < 70) & (colour < 22)  # melanin is as dark, but brown
    green_ink = (green > red + 25) & (green > blue - 15)
    blue_ink = (blue > red + 70) & (green > red - 10)
    width = _odd(_PEN_WIDTH_UM / mpp)
    pen = black | green_ink | blue_ink
    if pen.any():
        pen = _grow(~_grow(~pen, width), width + 2)  # strokes only, with their blurred edges

    gap = _odd(_GAP_UM / mpp)
    tissue = (colour >= _FAINTEST_STAIN) & ~pen
    tissue = ~_grow(~_grow(tissue, gap), gap)
    tissue = ~_without_small(~tissue, _HOLE_UM2 / mpp**2) & ~pen
    return Masks(_without_small(tissue, _SPECK_UM2 / mpp**2), pen)


def is_dark_field(picture: Image.Image) -> bool:
    """True of a fluorescence scan: mostly black, and with no light behind the rest."""
    darkest = np.asarray(picture)[::2, ::2].min(axis=2)
    return bool(np.median(darkest) < 25 and np.mean(darkest > 80) < 0.002)


def _glass_colour(sample: np.ndarray) -> np.ndarray:
    """The typical bright, nearly neutral pixel. Pure white is a scanner's filling, not its glass."""
    darkest, brightest = sample.min(axis=1), sample.max(axis=1)
    neutral = (darkest > 170) & (brightest - darkest < 20)
    # Stain absorbs green most, and a lamp's tint seldom does.
    unstained = sample[:, 1] + 4.0 >= np.minimum(sample[:, 0], sample[:, 2])
    glass = sample[neutral & unstained & (darkest < 254)]
    return np.median(glass, axis=0) if len(glass) > 0.01 * len(sample) else np.full(3, 255.0)


def _odd(pixels: float) -> int:
    return 2 * int(pixels / 2) + 1


def _grow(mask: np.ndarray, width: int) -> np.ndarray:
    """Dilate by a square. Shifted copies are ten times as fast as SciPy's general filters."""
    for _ in range(2):
        grown = mask.copy(order="K")
        for shift in range(1, width // 2 + 1):
            grown[shift:] |= mask[:-shift]
            grown[:-shift] |= mask[shift:]
        mask = grown.T
    return mask


def _without_small(mask: np.ndarray, area: float) -> np.ndarray:
    pieces, _ = ndimage.label(mask)
    large = np.bincount(pieces.ravel()) >= area
    large[0] = False
    return large[pieces]
