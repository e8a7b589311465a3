"""Radiographs: one channel, kept in floating point so that no bit depth is lost."""

from pathlib import Path

import numpy as np

from cpath_race.slides.images.pictures import read_picture
from cpath_race.slides.images.tile import Tile, square, stretched


def read_radiograph(path: Path, side: int) -> Tile:
    """Each image spans 0..1, so that its container (8, 12 or 16 bits, DICOM or not) leaves no trace."""
    picture = read_picture(path, side, "black")
    values = picture.values.astype(np.float32)
    grey = values if values.ndim == 2 else values.mean(axis=2)
    return Tile(stretched(square(grey, side))[..., None], (0, 0, *picture.size))
