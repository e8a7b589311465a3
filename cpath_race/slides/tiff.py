"""Tiled TIFF pages: what their headers claim, and their stored JPEG tiles."""

from collections.abc import Iterable
from math import ceil
from pathlib import Path
from struct import unpack

import numpy as np
import tifffile

from cpath_race.slides.jpeg import JpegCells, marked_rgb, read_spans, stream_opening
from cpath_race.slides.refusals import check_limits, damaged
from cpath_race.slides.slide import Size

RGB, YCBCR, JPEG = 2, 6, 7


def stored_size(page: tifffile.TiffPage) -> Size:
    """With any padding, which the tiles' numbers count. Some versions of tifffile hide Philips' padding."""
    return page.tags.valueof("ImageWidth"), page.tags.valueof("ImageLength")


def cell_grid(page: tifffile.TiffPage) -> Size:
    width, height = stored_size(page)
    return ceil(width / page.tilewidth), ceil(height / page.tilelength)


def tiled_pages(tiff: tifffile.TiffFile) -> list[tifffile.TiffPage]:
    """Refused if the file ends before its last page."""
    pages = [page for page in tiff.pages if isinstance(page, tifffile.TiffPage)]
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    if not pages or unpack(tiff.tiff.offsetformat, tiff.filehandle.read(tiff.tiff.offsetsize))[0]:
        raise damaged("it ends before its last image")
    first, handle = pages[0], tiff.filehandle
    handle.seek(first.offset)
    lost_tags = unpack(tiff.tiff.tagnoformat, handle.read(tiff.tiff.tagnosize))[0] > len(first.tags)
    if (lost_tags and not first.description) or max(first.subifds or [0]) >= handle.size:
        raise damaged("it ends before its description or its levels")
    return [page for page in pages if page.is_tiled]


def spans(keyframe: tifffile.TiffPage, pages: Iterable[tifffile.TiffPage | tifffile.TiffFrame]) -> np.ndarray:
    """Offsets and lengths, [2, planes, cells], of the pages of one level. A length of 0 is a missing cell."""
    check_limits(stored_size(keyframe), (keyframe.tilewidth, keyframe.tilelength))
    columns, rows = cell_grid(keyframe)
    planes = keyframe.samplesperpixel if keyframe.planarconfig == 2 else 1
    found = []
    for page in pages:
        if not len(page.dataoffsets) == len(page.databytecounts) == planes * columns * rows:
            raise damaged("its list of tiles is incomplete")
        found.append(np.array([page.dataoffsets, page.databytecounts], np.int64).reshape(2, planes, -1))
    offsets, lengths = joined = np.concatenate(found, axis=1)
    if joined.min() < 0 or (offsets + lengths)[lengths > 0].max(initial=0) > keyframe.parent.filehandle.size:
        raise damaged("it ends before its pixels do")
    return joined


def is_colour_jpeg(page: tifffile.TiffPage) -> bool:
    layout = (page.compression, page.samplesperpixel, page.bitspersample, page.planarconfig)
    return layout == (JPEG, 3, 8, 1) and page.photometric in (RGB, YCBCR)


def jpeg_cells(path: Path, page: tifffile.TiffPage, stored: np.ndarray, rgb: bool) -> JpegCells:
    opening = stream_opening(page.jpegtables, rgb)
    return JpegCells(path, (page.tilewidth, page.tilelength), cell_grid(page)[0], opening, *stored[:, 0])


def streams_are_rgb(path: Path, page: tifffile.TiffPage, stored: np.ndarray) -> bool:
    """The colour space by the tiles' own markers, or by the page's tag where they have none."""
    offsets, lengths = stored[:, 0, [stored[1, 0].argmax()]]
    marked = marked_rgb(read_spans(path, offsets, np.minimum(lengths, 4096))[0])
    return page.photometric == RGB if marked is None else marked
