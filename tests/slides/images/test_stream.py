import os
import time

import numpy as np
import pytest
from PIL import Image

from cpath_race.slides.images.modalities import Preparation
from cpath_race.slides.images.stream import stream_images
from cpath_race.slides.readers import Readers


class Faulty(Preparation):
    """Stands for a native decoder that crashes or hangs on some files."""

    def read(self, path):
        if path.stem == "crash":
            os._exit(1)
        if path.stem == "hang":
            time.sleep(600)
        return super().read(path)


@pytest.mark.parametrize(("name", "cause"), [("crash", "crashed"), ("hang", "hung"), ("empty", "empty")])
def test_a_bad_image_fails_alone(tmp_path, name, cause):
    paths = [tmp_path / f"{name if shade == 3 else shade}.png" for shade in range(20)]
    for shade, path in enumerate(paths):
        Image.new("L", (20, 20), shade).save(path)
    paths[3].write_bytes(b"")
    with Readers(1, patience=4 if name == "hang" else 60) as readers:
        blocks = list(stream_images(paths, Faulty("photo", 16, {}), readers))
    outcomes = [outcome for block in blocks for outcome in block.outcomes]
    assert cause in outcomes.pop(3)
    assert outcomes == [(0, 0, 20, 20)] * 19
    assert np.concatenate([block.pixels for block in blocks])[:, 0, 0, 0].tolist() == [0, 1, 2, *range(4, 20)]
