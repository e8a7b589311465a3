"""OpenSlide as a source of cells: every vendor's format, and the reference for our own decoding."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import openslide
from PIL import Image

from cpath_race.slides.slide import Decoder, Size


@lru_cache(maxsize=2)
def handle(path: Path) -> openslide.OpenSlide:
    return openslide.OpenSlide(path)


def read_region(path: Path, level: int, corner: Size, size: Size) -> Image.Image | None:
    """RGB pixels at a corner in the level's own frame, on the slide's background. None if damaged."""
    slide = handle(path)
    downsample = slide.level_downsamples[level]
    try:
        region = slide.read_region(
            (round(corner[0] * downsample), round(corner[1] * downsample)), level, size
        )
    except openslide.OpenSlideError:
        handle.cache_clear()  # one error spoils a handle for good
        return None
    picture = Image.new("RGB", size, "#" + slide.properties.get("openslide.background-color", "ffffff"))
    picture.paste(region, mask=region)
    return picture


@dataclass(frozen=True)
class OpenSlideCells:
    path: Path
    level: int
    size: Size
    columns: int
    reader = "openslide"

    def decoder(self, numbers: np.ndarray, reduce: int) -> Decoder:
        return partial(self._decode, numbers, reduce)

    def _decode(self, numbers: np.ndarray, reduce: int) -> Iterator[np.ndarray | None]:
        for number in numbers.tolist():
            row, column = divmod(number, self.columns)
            cell = read_region(self.path, self.level, (column * self.size[0], row * self.size[1]), self.size)
            yield None if cell is None else np.asarray(cell.reduce(reduce))
