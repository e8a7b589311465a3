"""Open any slide, with the fastest reader that agrees with OpenSlide."""

from dataclasses import replace
from math import ceil
from pathlib import Path

import numpy as np
import openslide
import tifffile

from cpath_race.errors import SlideError
from cpath_race.slides import fallback
from cpath_race.slides.jpeg import JpegCells
from cpath_race.slides.slide import MAX_SIDE, Level, Slide
from cpath_race.slides.tiff import jpeg_cells, open_tiff

# In other vendors' TIFFs the stored tiles overlap or sit on a shared canvas.
_PLAIN_GRIDS = ("aperio", "philips", "generic-tiff")
_TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def open_slide(path: Path) -> Slide:
    try:
        slide = _open(path)
    except OSError as error:
        raise SlideError(f"Cannot read the file: {error.strerror or error}.") from None
    except (openslide.OpenSlideError, tifffile.TiffFileError, ValueError, IndexError) as error:
        raise SlideError(f"The file is damaged or only partly copied ({error}). Copy it again.") from None
    if max(slide.size) > MAX_SIDE:
        raise SlideError(f"It claims {max(slide.size):,} pixels a side; the limit is {MAX_SIDE:,}.")
    return slide


def _open(path: Path) -> Slide:
    with path.open("rb") as file:
        magic = file.read(4)
    if not magic:
        raise SlideError("The file is empty. Copy it again.")
    vendor = openslide.OpenSlide.detect_format(path)
    if magic in _TIFF_MAGIC and vendor in (None, "generic-tiff") and _needs_tifffile(path, vendor):
        return open_tiff(path)
    if vendor is None:
        raise SlideError("This is not a slide format that can be read. Export it as OME-TIFF or DICOM.")
    slide = _through_openslide(path)
    return _with_fast_levels(path, slide, vendor) if vendor in _PLAIN_GRIDS else slide


def _needs_tifffile(path: Path, vendor: str | None) -> bool:
    """OpenSlide sees neither the levels nor the scale of an OME-TIFF, and lacks some codecs."""
    with tifffile.TiffFile(path) as tiff:
        if vendor is None or tiff.is_ome or tiff.pages.first.subifds:
            return True
    try:
        fallback.handle(path)
    except openslide.OpenSlideError:
        return True
    return False


def _through_openslide(path: Path) -> Slide:
    opened = fallback.handle(path)
    stated = opened.properties
    levels = []
    for number, (size, downsample) in enumerate(
        zip(opened.level_dimensions, opened.level_downsamples, strict=True)
    ):
        width, height = (
            int(stated.get(f"openslide.level[{number}].tile-{side}", 0)) for side in ("width", "height")
        )
        cell = (
            (width, height)
            if all(128 <= side <= 2048 and side % 8 == 0 for side in (width, height))
            else (512, 512)
        )
        levels.append(
            Level(size, downsample, fallback.OpenSlideCells(path, number, cell, ceil(size[0] / cell[0])))
        )
    x, y = stated.get("openslide.mpp-x"), stated.get("openslide.mpp-y")
    origin = int(stated.get("openslide.bounds-x", 0)), int(stated.get("openslide.bounds-y", 0))
    return Slide(tuple(levels), (float(x), float(y)) if x and y else None, origin)


def _with_fast_levels(path: Path, slide: Slide, vendor: str) -> Slide:
    with tifffile.TiffFile(path) as tiff:
        tiled = [page for page in tiff.pages if isinstance(page, tifffile.TiffPage) and page.is_tiled]
        stored = [jpeg_cells(path, page) for page in sorted(tiled, key=lambda page: -page.imagewidth)]
    if len(stored) != len(slide.levels):
        return slide
    levels = list(slide.levels)
    for number, cells in enumerate(stored):
        if cells and _agrees(cells, number, levels[number]):
            levels[number] = replace(levels[number], cells=cells)
        if vendor == "aperio" and cells and not cells.lengths.all():
            if number:
                levels[number] = slide.levels[number]
            break  # Aperio's coarser levels are wrong above a missing tile; OpenSlide redraws them
    return replace(slide, levels=tuple(levels))


def _agrees(cells: JpegCells, number: int, level: Level) -> bool:
    """Compare the most detailed cells with OpenSlide's pixels."""
    for cell in np.argsort(cells.lengths)[:-4:-1]:
        row, column = divmod(int(cell), cells.columns)
        corner = column * cells.size[0], row * cells.size[1]
        width, height = (min(cells.size[axis], level.size[axis] - corner[axis]) for axis in (0, 1))
        ours = next(cells.decoder(cell[None], 1)())
        theirs = (
            fallback.read_region(cells.path, number, corner, (width, height))
            if min(width, height) > 0
            else None
        )
        if ours is None or theirs is None:
            continue
        if float(level.downsample).is_integer():
            return np.array_equal(ours[:height, :width], np.asarray(theirs))
        # OpenSlide resamples a level at a fractional position, so only the colours can be compared.
        return np.allclose(ours[:height, :width].mean((0, 1)), np.asarray(theirs).mean((0, 1)), atol=3)
    return False
