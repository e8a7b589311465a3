"""Every tile's phenotype, and what a classifier makes of a slide's regions."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.special import softmax

from cpath_race.artifacts import written_aside
from cpath_race.inference.scoring import TileScores

VERSION = 1
_SCALE_TILES = 500
_SCALE_RANGE = (0.01, 0.99)


@dataclass(frozen=True, eq=False)
class Regions:
    names: list[str]
    labels: dict[str, np.ndarray]
    """For each slide, each tile's position in ``names``, in the order of its bag."""

    def save(self, path: Path) -> None:
        with written_aside(path) as aside:
            lengths, labels = (
                [len(own) for own in self.labels.values()],
                np.concatenate(list(self.labels.values())),
            )
            np.savez_compressed(
                aside,
                version=VERSION,
                names=self.names,
                slides=list(self.labels),
                lengths=lengths,
                labels=labels,
            )

    @classmethod
    def load(cls, path: Path) -> "Regions":
        with np.load(path) as saved:
            labels = np.split(saved["labels"], saved["lengths"].cumsum()[:-1])
            return cls(saved["names"].tolist(), dict(zip(saved["slides"].tolist(), labels, strict=True)))


@dataclass(frozen=True, eq=False)
class AttentionScale:
    """Puts attention on one scale from 0 to 1 across slides.

    Each head of each member has an arbitrary offset and spread, so each is scaled alone, between quantiles
    that a few extreme tiles cannot move.
    """

    low: np.ndarray
    high: np.ndarray

    @classmethod
    def fit(cls, slides: Iterable[TileScores]) -> "AttentionScale":
        random = np.random.default_rng(0)
        raw = [scores.raw[:, random.permutation(scores.raw.shape[1])[:_SCALE_TILES]] for scores in slides]
        return cls(*np.quantile(np.concatenate(raw, axis=1), _SCALE_RANGE, axis=1, keepdims=True))

    def __call__(self, scores: TileScores) -> np.ndarray:
        """[tiles, K], averaged over the members."""
        return np.clip((scores.raw - self.low) / np.maximum(self.high - self.low, 1e-9), 0, 1).mean(axis=0)


def ablate(
    scores: TileScores, labels: np.ndarray, regions: int, controls: int, random: np.random.Generator
) -> np.ndarray:
    """A slide's probabilities as [regions, 2, 1 + controls, K]: with a region removed, and with it alone.

    The region comes first, then random sets of as many tiles. No tile is scored again: a subset is pooled from
    ``scores``. An empty bag says nothing, so it gives every class the same probability.
    """
    members, tiles, classes = scores.raw.shape
    weights = np.exp(scores.raw.astype(float) - scores.raw.max(axis=1, keepdims=True)).clip(1e-300)
    terms = np.stack([weights * scores.evidence, weights]).transpose(2, 0, 1, 3).reshape(tiles, -1)
    ranks = random.permuted(np.tile(np.arange(tiles), (controls, 1)), axis=1)
    probabilities = np.empty((regions, 2, 1 + controls, classes))
    for region in range(regions):
        inside = np.vstack([labels == region, ranks < np.sum(labels == region)])
        sums = (np.stack([~inside, inside]) @ terms).reshape(2, 1 + controls, 2, members, classes)
        logits = sums[:, :, 0] / np.where(sums[:, :, 1] > 0, sums[:, :, 1], 1)
        probabilities[region] = softmax(logits, axis=-1).mean(axis=2)
    return probabilities
