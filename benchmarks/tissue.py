"""How the tissue mask and the blur measure do on real colorectal tiles (Kather et al., 2016).

python -m benchmarks.tissue TILES.zip

The archive holds 150 px tiles at 0.495 µm/px, and a ``cohort.csv`` with columns ``image`` and ``label``.
"""

import sys
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from PIL import Image, ImageFilter

from cpath_race.slides.grid import Tiling
from cpath_race.slides.survey import survey_slide
from cpath_race.synthetic.pyramids import write_slide

MPP = 0.495
BLURS_UM = (0, 1, 2)


def main(archive: str) -> None:
    with zipfile.ZipFile(archive) as opened:
        table = pd.read_csv(opened.open("cohort.csv"))
        tiles = np.array([Image.open(opened.open(name)) for name in table["image"]])
    print("class     tiles kept   blur share at σ =", ", ".join(f"{sigma} µm" for sigma in BLURS_UM))
    with TemporaryDirectory() as folder:
        for label, rows in table.groupby("label"):
            # Ten by ten tiles of the class, beside a margin of real glass.
            glass = tiles[table["label"] == "EMPTY"][:20].reshape(10, 2, 150, 150, 3)
            grid = np.hstack([tiles[rows.index[:100]].reshape(10, 10, 150, 150, 3), glass])
            mosaic = Image.fromarray(np.vstack([np.hstack(row) for row in grid]))
            surveys = []
            for sigma in BLURS_UM:
                pixels = np.asarray(mosaic.filter(ImageFilter.GaussianBlur(sigma / MPP)))
                path = write_slide(Path(folder, f"{label}{sigma}.svs"), pixels, MPP)
                surveys.append(survey_slide(path, None, [Tiling(MPP, 150)]))
            kept = np.sum(surveys[0].grids[0].boxes[:, 0] < 1500)
            print(f"{label:9} {kept:3} of 100  ", "  ".join(f"{survey.blur:4.0%}" for survey in surveys))


if __name__ == "__main__":
    main(sys.argv[1])
