"""A user's own GeoJSON outlines as the tissue mask."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from cpath_race.errors import SlideError
from cpath_race.slides.geojson import MALFORMED, Shape, drawn, read_shapes
from cpath_race.slides.slide import Size, Slide

Polygon = list[np.ndarray]
"""An outer ring and its holes, each [points, 2]."""


def read_outlines(path: Path) -> list[tuple[Polygon, bool]]:
    """Each polygon, and whether it is of QuPath's class ``Ignore*``."""
    remedy = "In QuPath, export the annotations as GeoJSON."
    try:
        shapes = drawn(read_shapes(path))
        polygons = [(polygon, "Ignore*" in shape.classes) for shape in shapes for polygon in _polygons(shape)]
    except MALFORMED as error:
        raise SlideError(f"Its outlines, {path.name}, are not valid GeoJSON ({error}). {remedy}") from None
    except OSError as error:
        raise SlideError(f"Cannot read its outlines, {path}: {error.strerror}.") from None
    if all(ignored for _, ignored in polygons):
        raise SlideError(f"Its outlines, {path.name}, hold no polygon to keep. {remedy}")
    return polygons


def outline_mask(polygons: list[tuple[Polygon, bool]], slide: Slide, size: Size) -> np.ndarray:
    """Drawn on an overview of ``size``. QuPath counts level-0 pixels from the corner of the scanned area."""
    mask, scale, inside = Image.new("1", size), np.divide(size, slide.size), False
    for rings, ignored in sorted(polygons, key=lambda polygon: polygon[1]):
        # Pillow fills the pixels that an edge touches, and counts from their centres.
        rings = [np.round(np.clip((ring + slide.origin) * scale - 0.5, -1e6, 1e6)) for ring in rings]
        low, high = np.maximum(rings[0].min(axis=0), 0), np.minimum(rings[0].max(axis=0) + 1, size)
        if (low >= high).any():
            continue
        (left, top), (width, height) = low.astype(int).tolist(), (high - low).astype(int).tolist()
        shape = Image.new("1", (width, height))
        for number, ring in enumerate(rings):
            ImageDraw.Draw(shape).polygon((ring - low).ravel().tolist(), fill=int(number == 0))
        mask.paste(int(not ignored), (left, top), shape)
        inside |= not ignored
    if not inside:
        raise SlideError("Its outlines lie outside it. They must be in this slide's own level-0 pixels.")
    return np.asarray(mask.convert("L")) > 0


def _polygons(shape: Shape) -> Iterator[Polygon]:
    kind, coordinates = shape.geometry["type"], shape.geometry.get("coordinates")
    for rings in filter(None, {"Polygon": [coordinates], "MultiPolygon": coordinates}.get(kind) or ()):
        polygon = [np.array(ring, float)[:, [0, 1]] for ring in rings]
        if not all(len(ring) >= 3 and np.isfinite(ring).all() for ring in polygon):
            raise ValueError("a ring has too few points, or one that is not a number")
        yield polygon
