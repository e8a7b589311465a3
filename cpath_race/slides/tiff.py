"""Cells of tiled TIFF pages, and slides that only tifffile can read (OME-TIFF pyramids, WebP)."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from math import ceil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import tifffile

from cpath_race.errors import SlideError
from cpath_race.slides.jpeg import JpegCells, read_spans, stream_opening
from cpath_race.slides.slide import WHITE, Cells, Decoder, Level, Size, Slide, blank, shrink

_RGB, _YCBCR, _JPEG = 2, 6, 7
_MICRONS = {"µm": 1.0, "um": 1.0, "nm": 1e-3, "mm": 1e3, "cm": 1e4, "m": 1e6}
_MICRONS_A_UNIT = {2: 25_400, 3: 10_000}


def is_colour_tiled(page: tifffile.TiffPage) -> bool:
    layout = (page.is_tiled, page.samplesperpixel, page.bitspersample, page.planarconfig)
    return layout == (True, 3, 8, 1) and page.photometric in (_RGB, _YCBCR)


def jpeg_cells(path: Path, page: tifffile.TiffPage) -> JpegCells | None:
    """The page's stored tiles, if the fast path can decode them."""
    if not is_colour_tiled(page) or page.compression != _JPEG:
        return None
    columns, rows = ceil(page.imagewidth / page.tilewidth), ceil(page.imagelength / page.tilelength)
    offsets, lengths = np.array(page.dataoffsets, np.int64), np.array(page.databytecounts, np.int64)
    if len(offsets) != columns * rows or (offsets + lengths).max() > path.stat().st_size:
        raise SlideError("The file ends before its pixels do. Copy it again.")
    opening = stream_opening(page.jpegtables, rgb=page.photometric == _RGB)
    return JpegCells(path, (page.tilewidth, page.tilelength), columns, opening, offsets, lengths)


def open_tiff(path: Path) -> Slide:
    pages = pyramid(path)
    if not all(is_colour_tiled(page) for page in pages):
        raise SlideError(
            "This TIFF is not a slide of tiled 8-bit colour. Convert it, for example with "
            "`vips tiffsave IN OUT.tif --tile --pyramid --compression jpeg`."
        )
    levels = []
    for number, page in enumerate(pages):
        size, columns = (page.tilewidth, page.tilelength), ceil(page.imagewidth / page.tilewidth)
        cells: Cells = jpeg_cells(path, page) or TiffCells(path, number, size, columns)
        downsample = (pages[0].imagewidth / page.imagewidth + pages[0].imagelength / page.imagelength) / 2
        levels.append(Level((page.imagewidth, page.imagelength), downsample, cells))
    return Slide(tuple(levels), _ome_scale(pages[0]) if pages[0].is_ome else _tag_scale(pages[0]))


@lru_cache(maxsize=2)
def pyramid(path: Path) -> list[tifffile.TiffPage]:
    with tifffile.TiffFile(path) as tiff:
        pages = [level.keyframe for level in tiff.series[0].levels]
        for page in pages:
            _ = page.decode, page.jpegtables  # read now, while the file is open
    return pages


@dataclass(frozen=True)
class TiffCells:
    path: Path
    level: int
    size: Size
    columns: int
    reader = "tifffile"

    def decoder(self, numbers: np.ndarray, reduce: int) -> Decoder:
        return partial(self._decode, numbers, reduce)

    def _decode(self, numbers: np.ndarray, reduce: int) -> Iterator[np.ndarray | None]:
        page = pyramid(self.path)[self.level]
        spans = np.array([(page.dataoffsets[number], page.databytecounts[number]) for number in numbers])
        for number, stored in zip(numbers.tolist(), read_spans(self.path, *spans.T), strict=True):
            try:
                cell = page.decode(stored or None, number)[0]
            except (RuntimeError, ValueError):  # each codec has its own subclass of these
                yield None
            else:
                yield shrink(blank(self.size, WHITE) if cell is None else cell[0], reduce)


def _ome_scale(page: tifffile.TiffPage) -> tuple[float, float] | None:
    pixels = ElementTree.fromstring(page.description).find(".//{*}Pixels")
    if pixels is None or not {"PhysicalSizeX", "PhysicalSizeY"} <= pixels.attrib.keys():
        return None
    x, y = (
        float(pixels.attrib[f"PhysicalSize{axis}"])
        * _MICRONS.get(pixels.get(f"PhysicalSize{axis}Unit", "µm"), 0)
        for axis in "XY"
    )
    return x, y


def _tag_scale(page: tifffile.TiffPage) -> tuple[float, float] | None:
    microns = _MICRONS_A_UNIT.get(page.resolutionunit)
    if microns is None or "XResolution" not in page.tags or not all(page.resolution):
        return None
    return microns / page.resolution[0], microns / page.resolution[1]
