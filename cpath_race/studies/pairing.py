"""The step that makes counterfactual pairs, and has a second classifier score them."""

import hashlib
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from cpath_race.audits.pairs import Pairs
from cpath_race.cohorts.values import fold
from cpath_race.explain.counterfactuals import Search, push_apart
from cpath_race.models.devices import choose_device
from cpath_race.models.encoder import resize
from cpath_race.progress import log
from cpath_race.studies.designs import Design
from cpath_race.studies.generators import Stage, as_pictures, draw_latents
from cpath_race.studies.networks import Network
from cpath_race.studies.pixels import pixel_network
from cpath_race.studies.reuse import once

_SAVED_TOGETHER = 250  # latents: a stopped search loses no more than these


class Scorer:
    """A design's networks as a function from pixels of any size to the probabilities of two classes."""

    def __init__(self, design: Design, networks: Sequence[Network], classes: Sequence[str]) -> None:
        self._network = pixel_network(design, networks).requires_grad_(False)
        self._side = design.task.store.recipe.tile_size or 0
        known = [fold(name) for name in self._network.classes]
        self._columns = [known.index(fold(name)) for name in classes]

    def __call__(self, pixels: Tensor) -> Tensor:
        return self._network.probabilities(resize(pixels, self._side))[:, self._columns]


class Trained(NamedTuple):
    design: Design
    networks: Sequence[Network]


def make_pairs(
    stage: Stage, model: Trained, other: Trained, classes: Sequence[str], count: int, search: Search
) -> Pairs:
    """Changing the second classifier leaves the pairs, and so any answers about them, as they are."""
    study = model.design.study
    device = choose_device(study.device)
    generator = stage.load()
    starts = draw_latents(generator, count, study.seed, 1).to(device)

    def push(first: int, folder: Path) -> None:
        log.info("Latents %d to %d of %d.", first + 1, min(first + _SAVED_TOGETHER, count), count)
        score, some = Scorer(*model, classes), starts[first : first + _SAVED_TOGETHER]
        pushed = push_apart(lambda latents: score(generator(latents)), some, (0, 1), search)
        np.savez(folder / "pushed.npz", *(part.cpu().numpy() for part in pushed))

    inputs = stage.file, [network.folder.name for network in model.networks], classes, study.seed, search[:3]
    parts = []
    for first in range(0, count, _SAVED_TOGETHER):
        folder = study.step_folder("pairs", *inputs, first, min(first + _SAVED_TOGETHER, count))
        with np.load(once(folder, partial(push, first)) / "pushed.npz") as saved:
            parts.append(list(saved.values()))
    latents, reached, paired = map(np.concatenate, zip(*parts, strict=True))

    rescore = Scorer(*other, classes)
    images = np.empty((2 * paired.sum(), generator.size, generator.size, 3), np.uint8)
    rescored, ends = np.empty((len(images), 2)), torch.from_numpy(latents[paired]).flatten(0, 1).to(device)
    with torch.no_grad():
        for first in range(0, len(ends), search.batch_size):
            pixels = generator(ends[rows := slice(first, first + search.batch_size)])
            images[rows], rescored[rows] = as_pictures(pixels), rescore(pixels).cpu().numpy()
    # A pair's own hash gives its name and, from a part not shown, its sides. So answers about it stay true when more
    # latents are added, and are never taken for answers about another pair.
    hashes = [hashlib.sha256(pair.tobytes()).digest() for pair in latents[paired]]
    return Pairs(
        list(classes),
        [f"pair-{number}-{own[:2].hex()}" for number, own in enumerate(hashes, 1)],
        np.array([own[-1] % 2 for own in hashes], bool),
        images.reshape(-1, 2, *images.shape[1:]),
        reached[paired],
        rescored.reshape(-1, 2, 2),
        (reached <= search.confidence) | np.isnan(reached),
    )
