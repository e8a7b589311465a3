"""Slides that only tifffile reads in full: OME-TIFF, pyramids in sub-directories, WebP and JPEG 2000 tiles."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import tifffile
from PIL import Image

from cpath_race.errors import SlideError
from cpath_race.slides import tiff as pages
from cpath_race.slides.jpeg import read_spans
from cpath_race.slides.refusals import MODALITIES, unreadable
from cpath_race.slides.slide import Cells, Decoder, Level, OpenFiles, Size, Slide, white

_MICRONS = {"µm": 1.0, "μm": 1.0, "um": 1.0, "nm": 1e-3, "mm": 1e3, "cm": 1e4, "m": 1e6}
_MICRONS_A_UNIT = {2: 25_400, 3: 10_000}
_PRIMARIES = {"red": 0, "green": 1, "blue": 2, "-16776961": 0, "16711935": 1, "65535": 2}


def open_with_tifffile(path: Path, tiff: tifffile.TiffFile) -> Slide:
    number, stored = _pyramid(tiff)
    first = stored[0].keyframe
    images = ElementTree.fromstring(first.parent.pages.first.description) if tiff.is_ome else None
    pixels = None if images is None else images.findall(".//{*}Pixels")[number]
    levels = []
    for position, level in enumerate(stored):
        page = level.keyframe
        spans = pages.spans(page, _colour_pages(tiff, level))
        cells: Cells
        if pages.is_colour_jpeg(page):
            # Bio-Formats tags its YCbCr tiles as RGB, so here a tile's own marker outvotes the tag.
            cells = pages.jpeg_cells(path, page, spans, pages.streams_are_rgb(path, page, spans))
        else:
            spans = spans[:, _channel_order(pixels)] if spans.shape[1] == 3 else spans
            cells = TiffCells(
                path, position, (page.tilewidth, page.tilelength), pages.cell_grid(page)[0], spans
            )
        downsample = (first.imagewidth / page.imagewidth + first.imagelength / page.imagelength) / 2
        levels.append(Level((page.imagewidth, page.imagelength), downsample, cells))
    return Slide(tuple(levels), _tag_scale(first) if pixels is None else _ome_scale(pixels))


def _pyramid(tiff: tifffile.TiffFile) -> tuple[int, list[tifffile.TiffPageSeries]]:
    """The largest image, which a label or a thumbnail may precede, and its tiled levels."""
    number = int(
        np.argmax([series.keyframe.imagewidth * series.keyframe.imagelength for series in tiff.series])
    )
    return number, [level for level in tiff.series[number].levels if level.keyframe.is_tiled]


def _colour_pages(
    tiff: tifffile.TiffFile, level: tifffile.TiffPageSeries
) -> list[tifffile.TiffPage | tifffile.TiffFrame]:
    page, extents = (
        level.keyframe,
        {axis: n for axis, n in zip(level.axes, level.shape, strict=True) if n > 1},
    )
    channels = extents.get("C", 1) * extents.get("S", 1)
    with_alpha = page.samplesperpixel == 4 and page.photometric == pages.RGB and len(page.extrasamples) == 1
    if level.dtype != np.uint8 or channels != 3 + with_alpha or extents.keys() - set("YXCS"):
        raise SlideError(
            f"It is not one plane of 8-bit colour, as a brightfield scan is: it holds {level.dtype}, "
            f"{' × '.join(map(str, level.shape))} ({level.axes}). Export one RGB plane, or if it is no "
            f"slide, use {MODALITIES}."
        )
    if page.compression not in tifffile.TIFF.DECOMPRESSORS:
        raise unreadable(ValueError(f"unsupported compression {page.compression}"))
    if page.photometric == pages.YCBCR and not pages.is_colour_jpeg(page) and page.compression < 33003:
        raise unreadable(ValueError("unsupported YCbCr tiles"))
    found = [page for page in level.pages if page is not None and page.parent is tiff]
    if len(found) != len(level.pages):
        raise SlideError("Its channels are spread over several files. Export it as one OME-TIFF.")
    return found


@OpenFiles
def _keyframes(path: Path) -> list[tifffile.TiffPage]:
    with tifffile.TiffFile(path) as tiff:
        keyframes = [level.keyframe for level in _pyramid(tiff)[1]]
        for page in keyframes:
            _ = page.decode  # made now, while the file is open
    return keyframes


@dataclass(frozen=True, eq=False)
class TiffCells:
    path: Path
    level: int
    size: Size
    columns: int
    spans: np.ndarray
    reader = "tifffile"

    def decoder(self, numbers: np.ndarray, reduce: int) -> Decoder:
        return partial(replace(self, spans=self.spans[..., numbers])._decode, numbers, reduce)

    def _decode(self, numbers: np.ndarray, reduce: int) -> Iterator[np.ndarray | None]:
        page = _keyframes(self.path)[self.level]
        planes = [read_spans(self.path, *self.spans[:, plane]) for plane in range(self.spans.shape[1])]
        for number, *stored in zip(numbers.tolist(), *planes, strict=True):
            if not all(stored):
                yield white((self.size[0] // reduce, self.size[1] // reduce))
                continue
            try:
                decoded = [page.decode(data, number, jpegtables=page.jpegtables)[0] for data in stored]
                picture = Image.fromarray(np.dstack([np.asarray(plane)[0] for plane in decoded]))
            except (RuntimeError, ValueError):  # each codec has its own subclass of these
                yield None
                continue
            if picture.size != self.size or picture.mode == "RGBA":
                picture, cut = Image.new("RGB", self.size, "white"), picture
                picture.paste(cut, (0, 0), cut if cut.mode == "RGBA" else None)
            yield np.asarray(picture.reduce(reduce))


def _channel_order(pixels: ElementTree.Element | None) -> list[int]:
    """Red, green and blue, where the channels' names or colours say which is which."""
    channels = [] if pixels is None else pixels.findall("{*}Channel")
    for attribute in ("Name", "Color"):
        roles = [_PRIMARIES.get(channel.get(attribute, "").lower(), -1) for channel in channels]
        if sorted(roles) == [0, 1, 2]:
            return [roles.index(primary) for primary in range(3)]
    return [0, 1, 2]


def _ome_scale(pixels: ElementTree.Element) -> tuple[float, float] | None:
    x, y = (
        float(pixels.get(f"PhysicalSize{axis}", 0))
        * _MICRONS.get(pixels.get(f"PhysicalSize{axis}Unit", "µm"), 0)
        for axis in "XY"
    )
    return (x, y) if x and y else None


def _tag_scale(page: tifffile.TiffPage) -> tuple[float, float] | None:
    microns = _MICRONS_A_UNIT.get(page.resolutionunit)
    if microns is None or "XResolution" not in page.tags or not all(page.resolution):
        return None
    return microns / page.resolution[0], microns / page.resolution[1]
