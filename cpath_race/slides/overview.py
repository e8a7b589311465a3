"""A small picture of a whole slide, built one row of cells at a time."""

import numpy as np
from PIL import Image

from cpath_race.slides.slide import WHITE, Slide, View, blank
from cpath_race.slides.worker import heartbeat

MAX_PIXELS = 4096 * 4096


def overview(slide: Slide, downsample: float) -> tuple[Image.Image, np.ndarray]:
    """The slide shrunk by about ``downsample``, and a mask of where its file is damaged."""
    width, height = slide.size
    downsample = max(downsample, 1.0, (width * height / MAX_PIXELS) ** 0.5)
    size = max(round(width / downsample), 1), max(round(height / downsample), 1)
    view = slide.view(downsample, tolerance=1.25)
    pixels, damaged = _read(view, size)
    if damaged.any() and view.level is not slide.levels[0]:
        pixels, damaged = _read(Slide(slide.levels[:1], slide.mpp).view(downsample), size)
    return Image.fromarray(pixels), damaged


def _read(view: View, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    cells, (cell_width, cell_height), (columns, rows) = view.level.cells, view.cell_size, view.cell_grid
    pixels = blank(size, WHITE).copy()
    damaged = np.zeros(pixels.shape[:2], bool)
    strip = np.empty((cell_height, columns * cell_width, 3), np.uint8)
    across, down = size[0] / view.size[0], size[1] / view.size[1]
    for row in range(rows):
        height = min(cell_height, view.size[1] - row * cell_height)
        top, bottom = round(row * cell_height * down), round((row * cell_height + height) * down)
        if top == bottom:
            continue
        for column, cell in enumerate(cells.decoder(row * cells.columns + np.arange(columns), view.reduce)()):
            left, right = column * cell_width, (column + 1) * cell_width
            strip[:, left:right] = 255 if cell is None else cell
            if cell is None:
                damaged[top:bottom, round(left * across) : round(right * across)] = True
            heartbeat()
        picture = Image.fromarray(strip[:height, : view.size[0]])
        pixels[top:bottom] = picture.resize((size[0], bottom - top), Image.Resampling.BOX)
    return pixels, damaged
