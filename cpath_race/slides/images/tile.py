"""What every modality makes, and the steps that they share."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from cpath_race.errors import SlideError

MAX_PIXELS = 80_000_000

Box = tuple[int, int, int, int]


class Tile(NamedTuple):
    pixels: np.ndarray
    """[side, side, channels]: uint8, or float32 in 0..1."""
    box: Box
    """The x, y, width and height that it covers in the upright image."""


def check_size(width: int, height: int) -> None:
    """Call with what the header claims, before decoding."""
    if width * height > MAX_PIXELS:
        raise too_large(f"{width:,} × {height:,} pixels")


def too_large(claim: str) -> SlideError:
    return SlideError(
        f"It claims {claim}; the limit for one image is {MAX_PIXELS:,}. Its header is damaged, "
        "or it is a whole slide, which needs --modality slide."
    )


def square(plane: np.ndarray, side: int) -> np.ndarray:
    """The whole of a uint8 or float32 picture as a square. Padding would show a model the detector's shape."""
    return np.asarray(Image.fromarray(plane).resize((side, side), Image.Resampling.BICUBIC, reducing_gap=3))


def stretched(values: np.ndarray) -> np.ndarray:
    """From the lowest value to the highest as 0..1, so that nothing is clipped."""
    low, high = values.min(), values.max()
    if not high - low > 1e-6 * abs(high):  # resampling leaves rounding error in a flat image
        raise SlideError("It is blank: every pixel has the same value. Export it again, or leave it out.")
    raised = values - low
    raised /= high - low
    return raised
