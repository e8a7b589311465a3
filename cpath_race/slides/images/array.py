"""Floating-point images with any number of channels, such as photoacoustic reconstructions."""

from collections.abc import Sequence
from math import prod
from pathlib import Path

import numpy as np

from cpath_race.errors import SlideError, counted
from cpath_race.slides.images.containers import RECONSTRUCT, Stored, open_array
from cpath_race.slides.images.tile import MAX_PIXELS, Tile, square, stretched, too_large

_SMALLEST_SIDE = 8


def read_array(
    path: Path,
    side: int,
    channels: int,
    dataset: str | None = None,
    value_range: Sequence[float] | None = None,
) -> Tile:
    """All channels share one scale, which keeps their ratios: ``value_range``, or else the image's own."""
    with open_array(path, dataset) as stored:
        shape, axis = _layout(stored)
        if shape[axis] != channels:
            raise SlideError(
                f"It has {counted(shape[axis], 'channel')}, where {channels} are expected. "
                "Every image of a store or model needs the same channels, in the same order."
            )
        values = stored.read()
    if values.dtype.kind not in "biuf":
        raise SlideError(f"Its values are {values.dtype}, not real numbers. Save it as floating point.")
    planes = np.moveaxis(values.reshape(shape), axis, 0).astype(np.float32, order="C", copy=False)
    if not (known := np.isfinite(planes)).all():  # such as an oxygenation map outside the tissue
        if not known.any():
            raise SlideError("None of its values is a finite number. Export it again, or leave it out.")
        planes = np.where(known, planes, planes[known].min())
    pixels = np.stack([square(plane, side) for plane in planes]).transpose(1, 2, 0)
    if value_range is None:
        pixels = stretched(pixels)
    else:
        pixels = ((pixels - value_range[0]) / (value_range[1] - value_range[0])).clip(0, 1)
    return Tile(pixels, (0, 0, planes.shape[2], planes.shape[1]))


def count_channels(path: Path, dataset: str | None) -> int:
    with open_array(path, dataset) as stored:
        shape, axis = _layout(stored)
    return shape[axis]


def _layout(stored: Stored) -> tuple[tuple[int, ...], int]:
    """The shape as three axes, and which is the channels': the shorter of the first and the last."""
    described = " × ".join(f"{length:,}" for length in stored.shape)
    shape = tuple(length for length in stored.shape if length != 1)
    if len(shape) > 3 or (len(stored.shape) == 5 and stored.shape[0] > 1):  # PATATO's first axis is frames
        remedy = f'Choose a frame, as in --dataset "{stored.name}[0]".' if stored.name else "Save one frame."
        raise SlideError(f"Its shape, {described}, is a series or a volume, not one image. {remedy}")
    if prod(shape) > MAX_PIXELS:
        raise too_large(f"{described} values")
    shape = (1,) * (3 - len(shape)) + shape
    axis = 0 if shape[0] < shape[2] else 2
    short, long = sorted(shape[:axis] + shape[axis + 1 :])
    if short < _SMALLEST_SIDE or shape[axis] >= short:
        raise SlideError(
            f"Its shape, {described}, is not an image's. Save it as height × width, each at least "
            f"{_SMALLEST_SIDE}, with any channels as a shorter first or last axis."
        )
    if long >= 1000 and long > 6 * short:
        raise SlideError(
            f"Its shape, {described}, is that of a raw time series (detectors × samples), not an image. {RECONSTRUCT}"
        )
    return shape, axis
