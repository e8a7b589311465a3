"""A sample of tiles laid out on a map, with their attention and their pixels."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from PIL import Image

from cpath_race.artifacts import key
from cpath_race.cohorts import Source
from cpath_race.errors import SlideError
from cpath_race.explain.embedding import layout
from cpath_race.features import FeatureStore
from cpath_race.progress import log
from cpath_race.slides.crops import read_boxes
from cpath_race.studies.designs import Design
from cpath_race.studies.reuse import once
from cpath_race.studies.tiles import scored_tiles

if TYPE_CHECKING:
    from cpath_race.studies.study import Study


def laid_out(
    study: "Study",
    store: FeatureStore,
    tiles: pd.DataFrame,
    points: np.ndarray,
    umap: bool,
    kind: str = "tiles",
) -> pd.DataFrame:
    """``tiles`` with ``u`` and ``v``. A UMAP is kept, so that a round of labelling does not redo it."""

    def lay_out(folder: Path) -> None:
        log.info(
            "Laying out %s points with UMAP, which takes minutes on its first use.",
            f"{len(tiles):,}",
        )
        np.save(folder / "layout.npy", layout(points, study.seed))

    if umap:
        features, chosen = store.key(tiles["slide"].unique().tolist()), tiles[["slide", "tile"]].to_numpy()
        folder = study.step_folder("map", kind, features, key(chosen.tolist()), study.seed)
        u, v = np.load(once(folder, lay_out) / "layout.npy").T
    else:
        u, v = np.pad(points, ((0, 0), (0, 1)))[:, :2].T
    return tiles.assign(u=u, v=v)


def with_attention(design: Design, tiles: pd.DataFrame) -> pd.DataFrame:
    """``tiles`` with the ``attention`` of their own group's head."""
    attention, rows = np.empty(len(tiles)), tiles.groupby("slide").indices
    for id, scaled in scored_tiles(design, rows, scaled=True):
        own = tiles.iloc[rows[id]]
        attention[rows[id]] = scaled[own["tile"], design.task.classes.index(own["group"].iloc[0])]
    return tiles.assign(attention=attention)


def crop_tiles(sources: Mapping[str, Source], tiles: pd.DataFrame, side: int) -> list[Image.Image | None]:
    """A picture for each row, opening each slide once. Features can outlive their file, so some may be None."""
    images: dict[int, Image.Image] = {}
    for id, rows in tiles.groupby("slide").indices.items():
        if path := sources[id].path:
            try:
                boxes = tiles[["x", "y", "width", "height"]].to_numpy()[rows]
                images |= dict(zip(rows, read_boxes(path, boxes, side), strict=True))
            except SlideError as error:
                log.warning("%s has no pictures in the mosaic: %s", id, error)
    return [images.get(row) for row in range(len(tiles))]
