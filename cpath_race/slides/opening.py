"""Open any slide, with the fastest reader that agrees with OpenSlide."""

import struct
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import ParseError

import numpy as np
import openslide
import tifffile

from cpath_race.errors import SlideError
from cpath_race.slides import fallback, refusals
from cpath_race.slides import tiff as pages
from cpath_race.slides.jpeg import JpegCells
from cpath_race.slides.ome import open_with_tifffile
from cpath_race.slides.slide import Level, Slide

# In other vendors' TIFFs the stored tiles overlap or sit on a shared canvas.
_PLAIN_GRIDS = ("aperio", "philips", "generic-tiff", None)
_TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_BAD_HEADER = (ValueError, LookupError, TypeError, ArithmeticError, struct.error, ParseError)
_CONFLICT = (
    "Its tiles are marked as YCbCr but its header says RGB. They are read as OpenSlide reads them; "
    "check the colours in the mask picture."
)


def open_slide(path: Path) -> Slide:
    try:
        with path.open("rb") as file:
            head = file.read(512)
        refusals.check_kind(path, head)
        vendor = openslide.OpenSlide.detect_format(path)
        if head.startswith(_TIFF_MAGIC) and vendor in _PLAIN_GRIDS:
            with tifffile.TiffFile(path) as tiff:
                return _open_tiff(path, tiff, vendor)
        if vendor is None:
            raise refusals.not_a_slide(head)
        slide = fallback.open_with_openslide(path)
        return _with_dicom_frames(path, slide) if vendor == "dicom" else slide
    except OSError as error:
        raise SlideError(f"Cannot read the file: {error.strerror or error}.") from None
    except (openslide.OpenSlideError, tifffile.TiffFileError, *_BAD_HEADER) as error:
        raise refusals.unreadable(error) from None


def _open_tiff(path: Path, tiff: tifffile.TiffFile, vendor: str | None) -> Slide:
    if not (tiled := pages.tiled_pages(tiff)):
        raise SlideError(
            f"{refusals.ordinary('a TIFF without tiles')} If it is a slide, convert it: "
            "`vips tiffsave IN OUT.tif --tile --pyramid --compression jpeg`."
        )
    stored = {page: pages.spans(page, [page]) for page in tiled}
    first, generic = tiled[0], vendor in (None, "generic-tiff")
    # OpenSlide sees neither the levels nor the scale of an OME-TIFF, and would show grey as colour.
    if vendor is None or (generic and (tiff.is_ome or first.subifds or not _is_colour(first))):
        return open_with_tifffile(path, tiff)
    try:
        slide = fallback.open_with_openslide(path)
    except openslide.OpenSlideError:
        if not generic:
            raise
        return open_with_tifffile(path, tiff)  # a codec that OpenSlide lacks

    levels, by_size = list(slide.levels), {pages.stored_size(page): page for page in reversed(tiled)}
    for number, level in enumerate(slide.levels):
        page = tiled[number] if vendor == "philips" else by_size.get(level.size)
        if page is None:
            continue
        gaps = vendor == "aperio" and not stored[page][1].all()
        if pages.is_colour_jpeg(page) and not (gaps and number):
            rgb = page.photometric == pages.RGB
            levels[number] = _fastest(level, number, path, pages.jpeg_cells(path, page, stored[page], rgb))
            if rgb and not number and not pages.streams_are_rgb(path, page, stored[page]):
                slide = replace(slide, warning=_CONFLICT)
        if gaps:
            break  # Aperio's coarser levels are wrong above a missing tile; OpenSlide redraws them
    return replace(slide, levels=tuple(levels))


def _is_colour(page: tifffile.TiffPage) -> bool:
    return (
        page.bitspersample == 8 and page.samplesperpixel >= 3 and page.photometric in (pages.RGB, pages.YCBCR)
    )


def _with_dicom_frames(path: Path, slide: Slide) -> Slide:
    from cpath_race.slides import dicom

    stored = dicom.stored_levels(path, fallback.stated(path, "dicom.SeriesInstanceUID"))
    levels, finest = [], stored.get(slide.size, (None, None))[0]
    for number, level in enumerate(slide.levels):
        spacing, cells = stored.get(level.size, (None, None))
        level = _fastest(level, number, path, cells) if cells else level
        levels.append(dicom.without_padding(level, slide.levels[0], (spacing, finest)))
    return replace(slide, levels=tuple(levels))


def _fastest(level: Level, number: int, path: Path, cells: JpegCells) -> Level:
    """The level with our own decoding, if its most detailed cell that both can read equals OpenSlide's."""
    for cell in np.argsort(cells.lengths)[:-6:-1]:
        row, column = divmod(int(cell), cells.columns)
        ours, corner = next(cells.decoder(cell[None], 1)()), (column * cells.size[0], row * cells.size[1])
        if ours is not None and (same := fallback.agrees(path, number, corner, ours)) is not None:
            return replace(level, cells=cells) if same else level
    return level
