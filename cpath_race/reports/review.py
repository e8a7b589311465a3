"""The blinded review sheet: one offline page that knows nothing of classes."""

import io
from base64 import b64encode
from collections.abc import Sequence

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image


def review_page(names: Sequence[str], images: np.ndarray, concepts: Sequence[str]) -> str:
    """``images`` is uint8 [pairs, 2, H, W, 3], left and then right."""
    environment = Environment(loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined)
    pairs = [(name, [_encoded(image) for image in pair]) for name, pair in zip(names, images, strict=True)]
    return environment.get_template("review.html").render(pairs=pairs, concepts=list(concepts))


def _encoded(image: np.ndarray) -> str:
    """As PNG, a thousand pairs would make a page of 250 MB."""
    buffer = io.BytesIO()
    Image.fromarray(image).save(buffer, "JPEG", quality=95, subsampling=0)
    return b64encode(buffer.getvalue()).decode()
