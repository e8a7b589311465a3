"""Full-size slides, no two alike, built in seconds from a pool of ready-encoded JPEG tiles."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
import simplejpeg
import tifffile
from PIL import Image

from cpath_race.slides.crops import read_boxes
from cpath_race.slides.grid import Tiling
from cpath_race.slides.survey import survey_slide
from cpath_race.synthetic.pyramids import aperio_description
from cpath_race.synthetic.textures import GLASS, textures

CELL, POOL, QUALITY = 256, 256, 80
TILE_UM = 112


def build_slides(
    folder: Path,
    count: int,
    tiles: int = 10_000,
    mpp: float = 0.25,
    source: Path | None = None,
    side: int = 0,
) -> list[Path]:
    """Slides of about ``tiles`` tissue tiles of 112 µm, from the tissue of ``source`` or synthetic tissue."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = [
        folder / f"{source.stem if source else 'synthetic'}-{tiles}-{mpp}-{side}-{n}.svs"
        for n in range(count)
    ]
    for seed, path in enumerate(paths):
        if not path.exists():
            _write(path, _layout(np.random.default_rng(seed), tiles, mpp, side), _pool(source, mpp), mpp)
    return paths


@cache
def _pool(source: Path | None, mpp: float) -> np.ndarray:
    """Cells of tissue, and then one of glass."""
    random, span = np.random.default_rng(0), round(CELL * mpp / 0.5)
    if source:
        boxes = survey_slide(source, None, [Tiling(0.5, span)]).grids[0].boxes
        pictures = read_boxes(source, random.permutation(boxes)[:POOL], span)
        pictures = sorted(pictures, key=lambda picture: np.mean(picture))[: len(pictures) // 2 + 1]
    else:
        drawn = [textures()[name] for name in ("dermis", "epidermis", "inflammation")]
        corners = random.integers(len(drawn[0]) - span, size=(POOL, 2))
        pictures = [
            Image.fromarray(drawn[n % 3][y : y + span, x : x + span]) for n, (x, y) in enumerate(corners)
        ]
    cells = [np.asarray(picture.resize((CELL, CELL), Image.Resampling.LANCZOS)) for picture in pictures]
    turned = [np.rot90(cells[n % len(cells)], n // len(cells)) for n in range(POOL)]
    return np.stack([*turned, np.full((CELL, CELL, 3), GLASS, np.uint8)])


def _layout(random: np.random.Generator, tiles: int, mpp: float, side: int) -> np.ndarray:
    """The pool's cell for each place: one lobed piece of tissue that covers about 40% of the glass."""
    area = tiles * (TILE_UM / (CELL * mpp)) ** 2
    across = side // CELL or round((area / 0.4) ** 0.5)
    y, x = np.indices((across, across)) - across / 2
    reach = np.hypot(x, y) / (1 + 0.15 * np.sin(3 * np.arctan2(y, x) + random.uniform(0, 7)))
    return np.where(reach <= np.sort(reach, None)[round(area)], random.integers(POOL, size=reach.shape), POOL)


def _write(path: Path, layout: np.ndarray, pool: np.ndarray, mpp: float) -> None:
    side = len(layout) * CELL
    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for downsample in (1, 4, 16):
            tiff.write(
                _level(layout, pool, downsample),
                shape=(side // downsample, side // downsample, 3),
                dtype=np.uint8,
                tile=(CELL, CELL),
                compression="jpeg",
                photometric="ycbcr",
                subsampling=(2, 2),
                description=aperio_description(side, side, mpp) + f"|AppMag = {round(10 / mpp)}",
                metadata=None,
            )


def _level(layout: np.ndarray, pool: np.ndarray, downsample: int) -> Iterator[bytes]:
    small = np.stack([Image.fromarray(cell).reduce(downsample) for cell in pool])
    padded = np.pad(layout, (0, -len(layout) % downsample), constant_values=POOL)

    @cache
    def encoded(cells: tuple[int, ...]) -> bytes:
        mosaic = small[list(cells)].reshape(downsample, downsample, *small.shape[1:]).swapaxes(1, 2)
        return simplejpeg.encode_jpeg(mosaic.reshape(CELL, CELL, 3), QUALITY, colorsubsampling="420")

    blocks = padded.reshape(len(padded) // downsample, downsample, -1, downsample).swapaxes(1, 2)
    return (encoded(tuple(cells)) for cells in blocks.reshape(-1, downsample**2).tolist())
