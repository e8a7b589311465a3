"""Tiles as QuPath objects."""

import json
from collections.abc import Mapping

import numpy as np


def tile_features(boxes: np.ndarray, origin: tuple[int, int], measurements: Mapping[str, np.ndarray]) -> str:
    """A GeoJSON collection. QuPath crops a slide to its scanned area, so positions count from ``origin``."""
    # One template for all tiles: building 50,000 nested dictionaries takes several times as long.
    values = ",".join(f"{json.dumps(name).replace('%', '%%')}:%.6g" for name in measurements)
    ring = ",".join(["[%d,%d]"] * 5)
    template = (
        f'{{"type":"Feature","geometry":{{"type":"Polygon","coordinates":[[{ring}]]}},'
        f'"properties":{{"objectType":"tile","measurements":{{{values}}}}}}}'
    )
    left, top = (boxes[:, :2] - origin).T
    right, bottom = left + boxes[:, 2], top + boxes[:, 3]
    columns = (left, top, right, top, right, bottom, left, bottom, left, top, *measurements.values())
    features = ",\n".join(
        template % row for row in zip(*(column.tolist() for column in columns), strict=True)
    )
    return f'{{"type":"FeatureCollection","features":[\n{features}\n]}}\n'
