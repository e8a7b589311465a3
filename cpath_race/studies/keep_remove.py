"""The keep and remove test: masks in the atlas are warped to each patient, who is then scored again."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from cpath_race.explain.atlas.masks import with_relocations
from cpath_race.explain.atlas.warps import Warp
from cpath_race.studies.subjects import Subjects

GREY = 0.5


def masked_logits(
    subjects: Subjects, warps: Mapping[str, Path], masks: Sequence[np.ndarray], controls: int, outside: float
) -> np.ndarray:
    """Logits [masks, patients, kept or removed, 1 + controls, K]. Each of ``masks`` has a plane for each class.

    A kept mask has the value ``outside`` around it, and a removed one is grey. Every mask has the same shifts, so
    that their luck does not decide a ranking.
    """

    def alter(id: str, image: Tensor) -> Iterator[Tensor]:
        warp, own = Warp.load(warps[id]), subjects.classes.index(subjects.labels[id])
        for mask in masks:
            moved = with_relocations(mask[own], controls, subjects.design.study.seed)
            places = torch.from_numpy(warp.to_image(moved))
            yield from (image.where(inside, outside) for inside in places)
            yield from (image.where(~inside, GREY) for inside in places)

    logits = subjects.rescored("Keeping and removing", alter)
    return logits.reshape(len(logits), len(masks), 2, 1 + controls, -1).swapaxes(0, 1)
