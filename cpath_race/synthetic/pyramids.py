"""Write pixels as a real pyramidal slide file."""

from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

from cpath_race.artifacts import written_aside


def aperio_description(width: int, height: int, mpp: float | None) -> str:
    scale = f"|MPP = {mpp}" if mpp else ""
    return f"Aperio Image Library (synthetic)\n{width}x{height} JPEG/RGB{scale}"


def write_slide(path: Path, pixels: np.ndarray, mpp: float | None, cell: int = 256, levels: int = 2) -> Path:
    """An Aperio SVS of JPEG tiles, each level a quarter of the last."""
    picture = Image.fromarray(pixels)
    with written_aside(path) as aside, tifffile.TiffWriter(aside) as tiff:
        for level in range(levels):
            tiff.write(
                np.asarray(picture.reduce(4**level)),
                tile=(cell, cell),
                compression="jpeg",
                compressionargs={"level": 85},
                photometric="rgb",
                description=aperio_description(*picture.size, mpp),
                metadata=None,
            )
    return path
