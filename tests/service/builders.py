"""Studies with real slide files and planted features, which need no encoder."""

import io
import time

import numpy as np
import pandas as pd
from PIL import Image

from cpath_race.features import Backdrop, Bag, Entry, Recipe, create_store
from cpath_race.synthetic.pyramids import write_slide
from tests.studies.builders import run_file, write_study

SIZE, SIDE = (2000, 1400), 200
MARKED = (1210, 630, SIDE, SIDE)
"""The one tile that carries group B's signal. It is painted blue, on pink."""


def marked_study(folder, patients=24):
    """Runs a study, and gives its output. S001 is held out, and in group B."""
    pixels = np.full((SIZE[1], SIZE[0], 3), 245, np.uint8)
    pixels[30:1230, 10:1810] = 225, 160, 200
    pixels[MARKED[1] : MARKED[1] + SIDE, MARKED[0] : MARKED[0] + SIDE] = 30, 40, 200
    slide = write_slide(folder / "slides" / "S000.svs", pixels, 0.5)
    Image.fromarray(pixels).reduce(4).save(thumbnail := io.BytesIO(), "JPEG")
    boxes = np.array([(x, y, SIDE, SIDE) for y in range(30, 1230, SIDE) for x in range(10, 1810, SIDE)])
    store = create_store(folder / "store", Recipe(encoder="synthetic", width=8))
    random, rows = np.random.default_rng(0), []
    for number in range(patients):
        id, features = f"S{number:03d}", 0.3 * random.standard_normal((len(boxes), 8))
        features[(boxes == MARKED).all(axis=1), :4] += 6 * (number % 2)
        backdrop = Backdrop(thumbnail.getvalue(), SIZE, (0, 0), 0.5)
        store.add([Entry(Bag(features.astype(np.float16), boxes, id=id, backdrop=backdrop))])
        if number:
            slide.with_stem(id).write_bytes(slide.read_bytes())
        rows.append((f"slides/{id}.svs", f"P{number}", "AB"[number % 2], "val" if number < 8 else "train"))
    table = pd.DataFrame(rows, columns=["slide", "patient", "group", "split"])
    run_file(write_study(folder, table, store, {"performance": None}))
    return folder / "out"


def finished(client, answer):
    """The job that a request queued, once it is done or has failed."""
    assert answer.status_code == 202, answer.text
    job, deadline = answer.json(), time.monotonic() + 300
    while job["status"] in ("queued", "running"):
        assert time.monotonic() < deadline
        time.sleep(0.1)
        job = client.get(f"/api/jobs/{job['id']}").json()
    return job


def picture(answer):
    assert answer.status_code == 200, answer.text
    return np.asarray(Image.open(io.BytesIO(answer.content)).convert("RGBA")).astype(int)
