"""A model with held-out patients, whose images can be mapped, or altered and scored again."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from cpath_race.audits.altered import Scorer
from cpath_race.errors import InputError, counted
from cpath_race.explain.saliency import PixelNetwork
from cpath_race.progress import progress
from cpath_race.slides.images.stream import blocks
from cpath_race.stats.performance import MIN_PATIENTS
from cpath_race.studies.designs import Design
from cpath_race.studies.pixels import held_out_networks, stream_pixels


@dataclass(frozen=True)
class Subjects:
    design: Design
    classes: list[str]
    labels: pd.Series
    """Each slide's class. No two slides are of one patient."""
    pixels: dict[str, Tensor]
    """Each slide's [C, H, W]."""
    networks: list[tuple[PixelNetwork, set[str]]]
    """Each with the slides that it never saw."""

    @classmethod
    def of(cls, design: Design, classes: list[str], labels: pd.Series) -> "Subjects":
        networks = [(network, set(task.table["slide"])) for network, task in held_out_networks(design)]
        for name in classes:
            if any(name not in network.classes for network, _ in networks):
                raise InputError(f"The model never trained on {name!r}. List the others under 'classes'.")
        pixels = {
            id: image
            for some in stream_pixels(design, list(labels.index))
            for id, image in zip(some.ids, some.pixels, strict=True)
        }
        return cls(design, classes, labels, pixels, networks)

    def only(self, ids: Sequence[str] | pd.Index) -> "Subjects":
        return replace(self, labels=self.labels[ids])

    def require(self, purpose: str) -> None:
        for name in self.classes:
            if (count := int((self.labels == name).sum())) < MIN_PATIENTS:
                raise InputError(
                    f"{name!r} has {counted(count, 'held-out patient')} {purpose}, and {MIN_PATIENTS} are needed. "
                    "Hold out more, or list the other classes under 'classes'."
                )

    def batches(self) -> Iterator[tuple[PixelNetwork, list[str], Tensor]]:
        """Ids and pixels, a few at a time, with the network that may judge them."""
        for network, unseen in self.networks:
            for ids in blocks(id for id in self.labels.index if id in unseen):
                yield network, ids, torch.stack([self.pixels[id] for id in ids])

    @torch.no_grad()
    def rescored(self, title: str, alter: Callable[[str, Tensor], Iterable[Tensor]]) -> np.ndarray:
        """Logits [patients, variants, classes]. ``alter`` yields the variants of a slide's pixels, one by one."""
        logits: dict[str, list[np.ndarray]] = {id: [] for id in self.labels.index}
        with progress(title, len(self.labels)) as advance:
            for network, ids, pixels in self.batches():
                columns = [network.classes.index(name) for name in self.classes]
                for id, image in zip(ids, pixels, strict=True):
                    variants = iter(alter(id, image))
                    while batch := list(islice(variants, network.batch_size(pixels))):
                        logits[id] += [
                            *network(torch.stack(batch).to(network.device))[:, columns].cpu().numpy()
                        ]
                    advance(1)
        return np.array(list(logits.values()), float)

    def scorer(self, draws: int) -> Scorer:
        return Scorer(self.labels.map(self.classes.index).to_numpy(int), draws, self.design.study.seed)
